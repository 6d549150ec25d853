"""Why a photo gives no ROI. Each reason says what to change; docs/hands.md lists them."""

from rsmdask.errors import InputError

NO_HAND = (
    "no open hand was found; spread the fingers over a plain ground, or give a landmark model "
    "with --hand-model"
)
NO_HAND_BY_MODEL = "no open hand was found; show the whole palm, with the fingers spread"
TOO_DARK = "no open hand was found, and the photo is nearly black; give it more light"
TOO_LIGHT = "no open hand was found, and the photo is washed out; give it less light"
SHUT_GAP = "no open hand was found, as two fingers seem to touch; spread the fingers"
CURLED = "the fingers are curled; open the hand"
EDGE_ON = "the hand is seen from the side; turn the palm to the camera"
BACK = "this looks like the back of a hand; turn the palm to the camera"
OUT_OF_FRAME = "the palm runs out of the image; move it to the middle"
COVERED = "something covers much of the palm; show the whole palm"
TOO_SMALL = "the palm is under 24 pixels wide; move it closer to the camera"
NOT_SKIN = "the square shows more than a palm; use a plain ground, and keep the palm clear"
NO_DETAIL = "the palm shows too little detail; focus on it, in even light"


class NoRoiError(InputError):
    """The image shows no open hand from which an ROI can be cut. The message says what to do."""
