"""Who is named, and how many strangers are, by `bitface evaluate`'s method."""

from pathlib import Path

import photos as damage
from common import by_group, cli, heading, row
from photos import Photos

import bitface
from bitface.evaluation import Survey, curves
from bitface.evaluation.open_set import open_set
from bitface.evaluation.survey import impressions_of
from bitface.training.run import keep_freed_memory
from bitface.vision import pictures

app = cli()

IN_CROWDS = (
    damage.blurred,
    damage.grainy,
    damage.dark,
    damage.side_lit,
    damage.masked,
    damage.in_a_black_mask,
    damage.in_dark_glasses,
    damage.in_spectacles,
    damage.in_round_spectacles,
    damage.under_a_cap,
    damage.behind_blinds,
    damage.behind_glass,
    damage.in_face_paint,
    damage.in_an_eye_patch,
    damage.oversharpened,
    damage.stretched,
    damage.through_a_wide_lens,
)
STILL_NAMED = (damage.side_lit, damage.burnt_out, damage.tightly_cropped)
STRENGTHS = {1: "mild", 2: "harsh"}
BESIDE = 12
"""So many undamaged people share the gallery with a damaged one."""
FROM_EACH_GROUP = 50


class Bench:
    def __init__(self, board):
        self.board, self.calibration = board, board.profile.calibration

    def impressions(self, faces):
        seen = self.board.see_faces([face] for face in faces.values())
        return impressions_of(self.board, list(faces), seen, refused=lambda _: None)

    def by_person(self, photos, faces):
        return Survey(photos.people, []).by_person(self.impressions(faces))

    def galleries(self, title, people, impressions, sizes):
        for enrolled, photos in sizes:
            figures = (
                Survey(people, []).score(impressions, self.calibration, enrolled, photos).figures()
            )
            keys = "named_right", "strangers_named", "refused", "refused_at_enrolment"
            row(title, figures["enrolled"], photos, *(percent(figures[key]) for key in keys))

    def worst_of_strangers(self, crowd, enrolled, beside):
        """So many of the crowd are enrolled, from one photo or three, alone or `beside` others."""
        doors = [
            open_set(crowd, self.calibration, enrolled, photos, beside=others)
            for photos in (1, 3)
            for others in ((), beside)
        ]
        return percent(max(d.strangers_named for d in doors)) if all(doors) else "none enrolled"


def percent(share):
    return "" if share is None else f"{100 * share:.2f}"


def refused(people):
    photos = [photo for own in people.values() for photo in own]
    return percent(sum(photo is None for photo in photos) / len(photos))


def title(kind, strength):
    return f"{kind.__name__.replace('_', ' ')}, {STRENGTHS[strength]}"


def damaged(bench, orl, groups):
    clean = bench.by_person(orl, orl.faces())
    others = list(clean)[:BESIDE]
    beside = [(name, photo) for name in others for photo in clean[name][:3] if photo is not None]
    copies = {
        (kind, strength): bench.by_person(orl, orl.damaged(kind, strength))
        for kind in dict.fromkeys(IN_CROWDS + STILL_NAMED)
        for strength in STRENGTHS
    }

    columns = "1 enrolled", "4 enrolled", "refused"
    heading("Strangers named, %", *(f"{s}, {c}" for s in ("ORL", "UTKFace") for c in columns))
    for kind, strength in (key for key in copies if key[0] in IN_CROWDS):
        crowds = (
            {name: own for name, own in copies[kind, strength].items() if name not in others},
            bench.by_person(groups, groups.damaged(kind, strength)),
        )
        cells = []
        for crowd in crowds:
            cells += [*(bench.worst_of_strangers(crowd, n, beside) for n in (1, 4)), refused(crowd)]
        row(title(kind, strength), *cells)

    heading("ORL, 20 enrolled from 3 undamaged photos", "Named right, %", "Refused, %")
    for kind, strength in (key for key in copies if key[0] in STILL_NAMED):
        door = open_set(clean, bench.calibration, 20, 3, visits=copies[kind, strength])
        row(title(kind, strength), percent(door.named_right), refused(copies[kind, strength]))


@app.command()
def main(
    orl: Path,
    groups: Path,
    lfw: Path | None = None,
    model: str = "default",
    cache: Path = Path("build/found"),
    plots: Path | None = None,
):
    """GROUPS holds aligned crops, in a folder `<group>-<name>` for each person.

    LFW holds pairs.txt, and PLOTS is a picture to draw its curves in. The faces that are found stay
    in CACHE, for the next model.
    """
    keep_freed_memory()
    with bitface.open("golden", model=model) as board:
        bench = Bench(board)
        if lfw:
            survey = Survey.of(lfw, lfw / "pairs.txt")
            web = bench.impressions(Photos(survey.people, cache).faces())
            results = survey.score(web, bench.calibration, 20, 3)
            figures = results.figures()
            heading("LFW, %", "Deviation", "True accepts at 0.1% false, %")
            keys = "accuracy", "accuracy_deviation", "true_accepts_at_0.1%"
            row(*(percent(figures[key]) for key in keys))
            if plots:
                curves.draw(results, plots)

        shares = "Named right", "Strangers named", "Refused", "Refused at enrolment"
        heading("People", "Enrolled", "Photos, up to", *(f"{share}, %" for share in shares))
        if lfw:
            bench.galleries("LFW", survey.people, web, [(1, 1), (4, 3), (20, 3), (1000, 1)])
        one_camera = Photos(pictures.by_person(orl), cache)
        impressions = bench.impressions(one_camera.faces())
        bench.galleries("ORL", one_camera.people, impressions, [(1, 1), (4, 3), (20, 1), (20, 3)])
        some = {}
        for group, people in by_group(groups).items():
            impressions = bench.impressions(Photos(people, cache, aligned=True).faces())
            bench.galleries(f"UTKFace, {group}", people, impressions, [(1, 1), (4, 1), (20, 1)])
            some |= list(people.items())[:: len(people) // FROM_EACH_GROUP or 1]

        damaged(bench, one_camera, Photos(some, cache, aligned=True))


if __name__ == "__main__":
    app()
