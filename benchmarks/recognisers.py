"""Other recognisers, behind one interface.

`prepare` cuts a recogniser's input from a face that bitface has found, and `embed` makes its
template. `likeness` compares one template with many, in its makers' way. `vectors` puts templates
in a form whose cosines do much the same.
"""

from importlib.metadata import distribution
from pathlib import Path

import cv2
import dlib
import numpy as np
from PIL import Image

from bitface.recognition.metrics import unit
from bitface.training.teacher import ARCFACE_SIDE, ARCFACE_WINDOW
from bitface.vision import pictures
from bitface.vision.alignment import LANDMARKS, Placement
from bitface.vision.crops import FACE, SIDE

cv2.setNumThreads(1)


def _colour(file, face):
    """The photo, and where the crop lies in it."""
    if face.placement:
        return pictures.load(file, "RGB")[0], face.placement
    return Image.fromarray(face.crop).convert("RGB"), Placement(1, 0)


class SFace:
    """OpenCV's, on the colour photo in its own framing."""

    name = "SFace"

    def __init__(self, file):
        self.network, self.bytes = cv2.FaceRecognizerSF.create(str(file), ""), file.stat().st_size

    def prepare(self, file, face):
        photo, placement = _colour(file, face)
        return cv2.cvtColor(placement.view(photo, ARCFACE_WINDOW, ARCFACE_SIDE), cv2.COLOR_RGB2BGR)

    def embed(self, view):
        return unit(self.network.feature(view).ravel())

    def likeness(self, one, many):
        return many @ one

    def vectors(self, templates):
        return templates


class Dlib:
    """Its ResNet, on the colour photo aligned by its own five landmarks."""

    name = "dlib"

    def __init__(self):
        models = distribution("face_recognition_models").locate_file("face_recognition_models")
        file = Path(models, "models", "dlib_face_recognition_resnet_model_v1.dat")
        self.network, self.bytes = dlib.face_recognition_model_v1(str(file)), file.stat().st_size

    def prepare(self, file, face):
        photo, placement = _colour(file, face)
        inside = LANDMARKS if face.landmarks is None else face.landmarks
        # Its chip reaches beyond a crop, whose edges are repeated as they are for SFace.
        pixels = np.pad(np.asarray(photo), [(SIDE, SIDE), (SIDE, SIDE), (0, 0)], "edge")
        places = inside * placement.turn + placement.shift + complex(SIDE, SIDE)
        points = [dlib.point(round(place.real), round(place.imag)) for place in places]
        return dlib.get_face_chip(pixels, dlib.full_object_detection(dlib.rectangle(), points))

    def embed(self, chip):
        return np.array(self.network.compute_face_descriptor(chip))

    def likeness(self, one, many):
        return -np.linalg.norm(many - one, axis=-1)

    def vectors(self, templates):
        return templates


class Lbph:
    """OpenCV's local binary patterns, at their defaults, on the part of the crop that we see."""

    name, bytes = "LBPH", 0

    def prepare(self, _file, face):
        return face.crop[FACE.index].copy()

    def embed(self, view):
        recogniser = cv2.face.LBPHFaceRecognizer.create()
        recogniser.train([view], np.zeros(1, np.int32))
        return recogniser.getHistograms()[0].ravel()

    def likeness(self, one, many):
        distances = [cv2.compareHist(one, h, cv2.HISTCMP_CHISQR_ALT) for h in np.atleast_2d(many)]
        return -np.reshape(distances, many.shape[:-1])

    def vectors(self, templates):
        """The distance between histograms' roots is Hellinger's, which is close to chi-square."""
        return np.sqrt(templates)
