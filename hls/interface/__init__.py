"""What a built design shows to sockets, benches and reports."""
