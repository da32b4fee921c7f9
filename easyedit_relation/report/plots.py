"""Plots as data, which `report.json` keeps and `report.html` draws."""

import base64
import io
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Plot:
    title: str
    kind: Literal["line", "bar", "box", "histogram", "heatmap"]
    x_label: str
    y_label: str
    #: Numbers for a line, and names for bars. The other kinds have none.
    x: list[Any]
    #: Values by name: one for each of `x`; for a heatmap, a row; otherwise any number.
    series: dict[str, list[float]]

    def image(self) -> str:
        """An SVG, as a data URL."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        # A dollar sign in a user's name is text, and the same plot gives the same bytes.
        style = {"text.parse_math": False, "svg.hashsalt": "", "svg.fonttype": "none"}
        with rc_context(style), io.BytesIO() as svg:  # type: ignore[arg-type]
            figure = Figure(figsize=(5.4, 3.5), layout="constrained")
            axes = figure.add_subplot(xlabel=self.x_label, ylabel=self.y_label)
            axes.spines[["top", "right"]].set_visible(False)
            self._draw(axes)
            if self.kind in ("line", "bar", "histogram") and len(self.series) > 1:
                figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    def _draw(self, axes: Any) -> None:
        names, rows = list(self.series), list(self.series.values())
        match self.kind:
            case "line":
                for name, values in self.series.items():
                    axes.plot(self.x, values, marker="o", markersize=4, label=name)
            case "bar":
                width = 0.8 / len(rows)
                for index, (name, values) in enumerate(self.series.items()):
                    places = [x + (index + 0.5) * width - 0.4 for x in range(len(self.x))]
                    axes.bar(places, values, width, label=name)
                slant = {"rotation": 30, "ha": "right"} if len("".join(self.x)) > 45 else {}
                axes.set_xticks(range(len(self.x)), self.x, **slant)
            case "box":
                axes.boxplot(rows)
                axes.set_xticks(range(1, len(names) + 1), names)
            case "histogram":
                axes.hist(rows, bins=15, label=names)
            case "heatmap":
                axes.figure.colorbar(axes.imshow(rows, vmin=0, vmax=1))
