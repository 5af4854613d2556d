"""The page that explains a fit to someone who has not read the manual."""

from matplotlib import rc_context

from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.epinn.model import Epinn
from fieldgate.reports.document import Section, render
from fieldgate_training.epinn.export.figures import Figures
from fieldgate_training.epinn.export.summary import findings, rounded, unknowns
from fieldgate_training.epinn.problem.readings import Readings

BAND = (
    "The line is the model's best value. A new reading from a sound sensor falls inside the "
    "coloured band 95 times in 100, as the band holds both the sensor's noise and the model's own "
    "uncertainty."
)
HIDDEN_BAND = (
    "Nothing measures {name}, so it follows from the equations. The line is the model's best "
    "value, and the true value lies inside the coloured band 95 times in 100."
)
EXTRAPOLATED = (
    " Hatching marks extrapolation: there the model is outside its readings, or too unsure to "
    "judge a new one."
)
MISFITS = (
    "Each dot is a reading less the model's value, divided by the standard deviation that the "
    "model expects there. If the equation is right, the dots form no pattern, and about 95% lie "
    "in the shaded strip."
)


def report(model: Epinn, readings: Readings) -> str:
    manifest = model.manifest
    figures = Figures(model, readings)
    with rc_context({"text.parse_math": False}):  # a $ in a unit is a dollar
        sections = [_overview(manifest)]
        if manifest.warnings:
            sections.append(Section("Warnings", manifest.warnings))
        sections += [*_unknowns(manifest), *_equations(manifest)]
        for name, each in manifest.solutions.items():
            band = BAND if each.column else HIDDEN_BAND.format(name=name)
            if figure := figures.curves(name):
                title = f"{name}{' and its readings' * bool(each.fit)}"
                sections.append(Section(title, [band + EXTRAPOLATED], figure=figure))
            if figure := figures.maps(name):
                text = (
                    f"On the left is the model's best value of {name}, and on the right its "
                    "standard error. White dots are readings."
                )
                sections.append(Section(f"Map of {name}", [text + EXTRAPOLATED], figure=figure))
            if each.fit:
                size = f"{each.fit.misfit:.2g} {each.unit or ''}".strip()
                text = (
                    f"The {each.fit.readings:,} readings differ from the model by {size} (root "
                    f"mean square), and {each.fit.coverage:.0%} of them lie in its 95% band."
                )
                sections.append(
                    Section(f"Misfits of {name}", [text, MISFITS], figure=figures.misfits(name))
                )
        return render(f"{manifest.name} {manifest.version}", sections)


def _overview(manifest: EpinnManifest) -> Section:
    count = sum(each.fit.readings for each in manifest.solutions.values() if each.fit)
    source = f"fitted to {count:,} readings and to" if count else "that solves"
    text = (
        f"This is a model of {', '.join(manifest.solutions)} {source} the equations below. It "
        f"gives values with error bars at any {', '.join(manifest.coordinates)}."
    )
    if not manifest.warnings:
        text += " Training found nothing to warn of."
    return Section("Summary", [text, *findings(manifest)])


def _unknowns(manifest: EpinnManifest) -> list[Section]:
    rows = [[name, *rounded(each)] for name, each in unknowns(manifest).items()]
    if not rows:
        return []
    text = (
        "The true value lies in the 95% interval 95 times in 100, if the equations are right. "
        "The classical error is what ordinary least squares would give, which takes the noise to "
        "be independent and the same everywhere."
    )
    header = ["Unknown", "Estimate", "Standard error", "95% interval", "Classical error"]
    sections = [Section("Unknowns", [text], [header, *rows])]
    if len(manifest.correlations) > 1:
        text = (
            "A correlation near 1 or −1 means that the readings can hardly tell two unknowns "
            "apart: an error in one is made up by an error in the other."
        )
        rows = [
            [k, *(f"{r:.2f}" for r in row.values())] for k, row in manifest.correlations.items()
        ]
        sections.append(Section("Correlations", [text], [["", *manifest.correlations], *rows]))
    return sections


def _equations(manifest: EpinnManifest) -> list[Section]:
    rows = [["Symbol", "Meaning"]]
    for name, axis in manifest.coordinates.items():
        unit = f" {axis.unit}" if axis.unit else ""
        meaning = f"A coordinate, from {axis.range[0]:.12g} to {axis.range[1]:.12g}{unit}"
        rows.append([name, meaning + (f", counted from {axis.origin}" if axis.origin else "")])
    for name, each in manifest.solutions.items():
        meaning = f"A solution, measured in the column {each.column}"
        if each.varies:
            meaning = f"An unknown that varies with {', '.join(each.varies)}"
        elif not each.fit:
            meaning = "A solution that was not measured"
        rows.append([name, meaning + (f" ({each.unit})" if each.unit else "")])
    rows += [[k, f"An input, measured in the column {v}"] for k, v in manifest.inputs.items()]
    rows += [[name, "An unknown constant"] for name in manifest.parameters]
    rows += [[name, "Derived from the unknowns"] for name in manifest.derived]
    rows += [[name, f"The constant {value:.12g}"] for name, value in manifest.constants.items()]
    notation = []
    if "diff(" in manifest.equation + "".join(manifest.conditions):
        notation = ["diff(a, b) is the derivative of a by b, and diff(a, b, 2) is the second."]
    return [
        Section(
            "Equations and conditions", [*manifest.equation.splitlines(), *manifest.conditions]
        ),
        Section("Symbols", notation, rows),
    ]
