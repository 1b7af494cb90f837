"""How many strangers get a name, for galleries of several sizes, by `bitface evaluate`'s method."""

from pathlib import Path

from common import cli, heading, row

import bitface
from bitface import PictureError, pictures
from bitface.evaluation import Survey
from bitface.metrics import unit

app = cli()


def measure(title, people, galleries, **options):
    survey = Survey(people, [])
    with bitface.open("golden", **options) as board:
        found = zip(survey.files, board.main_faces(survey.files), strict=True)
        templates = {
            file: unit(face[1]) for file, face in found if not isinstance(face, PictureError)
        }
    for enrolled, photos in galleries:
        figures = survey.score(
            templates, board.model.calibration, enrolled, photos, board.stranger_rate
        ).figures()
        shares = (figures[key] for key in ("named_right", "strangers_named", "refused"))
        row(
            title,
            figures["enrolled"],
            photos,
            *("" if s is None else f"{100 * s:.2f}" for s in shares),
        )


@app.command()
def main(orl: Path, groups: Path, lfw: Path | None = None, model: str = "default"):
    """GROUPS holds aligned crops, one person a folder, whose name starts with `<group>-`."""
    heading(
        "People", "Enrolled", "Photos each", "Named right, %", "Strangers named, %", "Refused, %"
    )
    measure("ORL", pictures.by_person(orl), [(1, 1), (1, 3), (3, 3), (20, 1), (20, 3)], model=model)
    everyone = pictures.by_person(groups)
    for group in sorted({name.partition("-")[0] for name in everyone}):
        people = {name: files for name, files in everyone.items() if name.startswith(f"{group}-")}
        measure(f"UTKFace, {group}", people, [(1, 1), (20, 1)], model=model, aligned=True)
    if lfw:
        measure("LFW", pictures.by_person(lfw), [(1, 1), (20, 3), (1000, 1)], model=model)


if __name__ == "__main__":
    app()
