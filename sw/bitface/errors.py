"""The errors that bitface raises on purpose. Each message is one line that names the cause."""


class BitfaceError(Exception):
    """Something that the user can mend; the command line prints it without a traceback."""


class PictureError(BitfaceError):
    """One picture cannot be used. The rest of its batch can."""


class NoFaceError(PictureError):
    """The picture was read, but shows no face."""


class ModelError(BitfaceError):
    """A network or model file is unsupported, damaged or too large for the device."""


class GalleryError(BitfaceError):
    """The gallery cannot be read or written, or lacks what was asked of it."""


class DeviceError(BitfaceError):
    """The device cannot be reached, or does not answer as it should."""
