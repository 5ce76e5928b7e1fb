"""Any program as pipelines with interlocks, which start one iteration of the innermost running loop in each clock."""
