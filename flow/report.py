"""Everything that `run` found, as JSON and as text."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from tilewright.flow import text
from tilewright.flow.limits import Limit
from tilewright.formats.documents import Json
from tilewright.hls.interface.insight import Picture, Plot
from tilewright.sim import Options, Result
from tilewright.soc import Accelerator
from tilewright.synth import Synthesis

REPORT_FORMAT = 1
_FROM_MANIFEST = ("generator", "design", "top", "target", "clock_mhz", "parameters")


@dataclass(frozen=True)
class Report:
    accelerator: Accelerator
    settings: dict[str, int]
    options: Options
    sim: Result
    synth: Synthesis
    files: list[Path]
    limit: Limit
    figures: tuple[Plot | Picture, ...] = field(repr=False)

    @property
    def passed(self) -> bool:
        return self.sim.passed and not self.synth.over_budget

    def to_json(self) -> dict[str, object]:
        manifest: Json = self.accelerator.manifest
        return {
            "format": REPORT_FORMAT,
            "passed": self.passed,
            **{key: manifest[key] for key in _FROM_MANIFEST},
            "settings": self.settings,
            "conditions": {key: getattr(self.options, key) for key in ("seed", "stall", "mem_latency")},
            "sim": self.sim.to_json(),
            "synth": self.synth.to_json(),
            "compiler": self.accelerator.design.report(),
            "budget": self.accelerator.design.budget(),
            "limit": asdict(self.limit),
            "graph": self.accelerator.design.diagram(),
            "timeline": asdict(self.sim.timeline) if self.sim.timeline else None,
            "tools": self.sim.tools | self.synth.tools,
            "files": [path.relative_to(self.files[0].parent).as_posix() for path in self.files],
        }

    def to_text(self, *, schedules: bool = True) -> str:
        """The report for a person. Without `schedules`, each kernel's stages are left out."""
        facts: Json = self.to_json()
        heading = text.pairs(
            {
                "Design": f"{facts['top']}, for {facts['target']} at {facts['clock_mhz']:g} MHz",
                "Parameters": text.inline(facts["parameters"]),
                "Settings": text.settings(self.accelerator.design, self.settings),
                "Latency": f"{n} cycles, port to port"
                if (n := self.accelerator.manifest.get("latency"))
                else "",
                "Conditions": text.inline(facts["conditions"]),
            }
        )
        compiler = text.compiler(facts["compiler"], schedules=schedules)
        parts = text.simulation(self.sim), text.budget(facts["budget"]), text.area(self.synth), compiler
        return text.sections(heading, *parts) + "\n"
