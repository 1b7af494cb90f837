"""Other recognisers, behind one interface: a photo's path to a unit template."""

from importlib.metadata import distribution
from pathlib import Path

import dlib
import numpy as np
from common import cli, heading, row

import bitface
from bitface import PictureError, pictures
from bitface.batch import find_in_all
from bitface.crops import FACE
from bitface.evaluation import Survey
from bitface.metrics import unit
from bitface.nn.compiler import decompile
from bitface.training.teacher import open_teachers

app = cli()


class SFace:
    """OpenCV Zoo's, under ONNX Runtime, on the colour photo in its own framing."""

    def __init__(self, file):
        (self.network,), self.bytes = open_teachers([file], [file.parent]), file.stat().st_size

    def prepare(self, file, face):
        return file, face

    def embed(self, prepared):
        return self.network(*prepared)


class Dlib:
    """Its ResNet, on the colour photo aligned by its own five landmarks."""

    def __init__(self):
        models = Path(
            distribution("face_recognition_models").locate_file("face_recognition_models/models")
        )
        file = models / "dlib_face_recognition_resnet_model_v1.dat"
        self.network, self.bytes = dlib.face_recognition_model_v1(str(file)), file.stat().st_size
        self.landmarks = dlib.shape_predictor(str(models / "shape_predictor_5_face_landmarks.dat"))

    def prepare(self, file, face):
        photo = np.asarray(pictures.load(file, "RGB")[0])
        return dlib.get_face_chip(photo, self.landmarks(photo, dlib.rectangle(*face.box)))

    def embed(self, chip):
        return np.array(self.network.compute_face_descriptor(chip))


class Uncompiled:
    """A shipped model's own float network, face and mirror summed."""

    def __init__(self, name):
        self.network, self.bytes = decompile(bitface.Model.load(name)), None

    def prepare(self, _file, face):
        return FACE.pixels(face.crop, 48)

    def embed(self, pixels):
        import torch

        with torch.no_grad():
            return (
                self.network(torch.tensor(np.stack([pixels, pixels[:, ::-1]]))[:, None])
                .sum(0)
                .numpy()
            )


@app.command()
def main(
    folder: Path,
    pairs: Path,
    sface: Path | None = None,
    with_dlib: bool = False,
    uncompiled: str = "",
):
    """Pair accuracy on the faces that bitface's detector finds, by `bitface evaluate`'s method."""
    peers = {
        "SFace": sface and SFace(sface),
        "dlib": with_dlib and Dlib(),
        "uncompiled": uncompiled and Uncompiled(uncompiled),
    }
    peers = {name: peer for name, peer in peers.items() if peer}
    survey, templates = Survey.of(folder, pairs), {name: {} for name in peers}
    for file, faces in zip(survey.files, find_in_all(survey.files), strict=True):
        for name, peer in peers.items() if not isinstance(faces, PictureError) else ():
            templates[name][file] = unit(peer.embed(peer.prepare(file, faces[0])))
    heading("Recogniser", "Bytes", "Pairs", "Accuracy, %", "True accepts at 0.1%, %")
    for name, peer in peers.items():
        found = survey.score(templates[name], None, 0, 0, 0).figures()
        accuracy = f"{100 * found['accuracy']:.2f} ± {100 * found['accuracy_deviation']:.2f}"
        row(
            name, peer.bytes, found["pairs"], accuracy, f"{100 * found['true_accepts_at_0.1%']:.1f}"
        )


if __name__ == "__main__":
    app()
