"""Reading and running MediaPipe's two hand models. Nothing here reaches the network."""

import functools
import importlib
import threading
import zipfile
from pathlib import Path, PurePosixPath

import numpy as np

from rsmdask.errors import InputError

_FILES = ("palm_detection_full.tflite", "hand_landmark_full.tflite")
_INPUT_SIDES = (192, 224)
_MOST_BYTES = 64 << 20  # of one model; the larger has 5.5 MB
_HOW_TO_GET = "`pip download --no-deps mediapipe==0.10.21` gets a wheel that holds both."


class Network:
    """One model, which takes a square RGB image. Threads may share it."""

    def __init__(self, content: bytes, side: int) -> None:
        litert = importlib.import_module("ai_edge_litert.interpreter")
        self.side, self._lock = side, threading.Lock()
        self._interpreter = litert.Interpreter(model_content=content, num_threads=1)
        self._interpreter.allocate_tensors()
        self(np.zeros((side, side, 3), np.uint8))  # another kind of model raises ValueError

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """The outputs for a uint8 (side, side, 3) image."""
        interpreter, pixels = self._interpreter, image[np.newaxis] / np.float32(255)
        with self._lock:
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
            interpreter.invoke()
            outputs = interpreter.get_output_details()
            return [interpreter.get_tensor(output["index"])[0] for output in outputs]


@functools.lru_cache(maxsize=2)
def load_models(path: str) -> tuple[Network, Network]:
    """The palm detector and the landmark model, from a folder, a zip or the makers' wheel."""
    if not Path(path).exists():
        raise InputError(f"The hand model {path} does not exist. {_HOW_TO_GET}")
    try:
        contents = _read_folder(Path(path)) if Path(path).is_dir() else _read_zip(Path(path))
        if missing := [name for name in _FILES if name not in contents]:
            raise InputError(f"The hand model {path} lacks {' and '.join(missing)}. {_HOW_TO_GET}")
        detector, landmarker = map(Network, map(contents.__getitem__, _FILES), _INPUT_SIDES)
    except InputError:
        raise
    except ImportError as error:
        message = "A hand model needs the landmarks extra: pip install '.[landmarks]'"
        raise InputError(message) from error
    except Exception as error:  # zip files and LiteRT raise many unrelated types
        message = f"The hand model {path} cannot be read ({error}). {_HOW_TO_GET}"
        raise InputError(message) from error
    return detector, landmarker


def _read_folder(folder: Path) -> dict[str, bytes]:
    """The models in it at any depth, or else in a wheel that was downloaded to it."""
    files = {name: file for name in _FILES if (file := next(folder.rglob(name), None))}
    if not files and (wheels := sorted(folder.glob("mediapipe-*.whl"))):
        return _read_zip(wheels[0])
    return {name: file.read_bytes() for name, file in files.items()}


def _read_zip(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        return {
            name: archive.read(member)
            for member in archive.infolist()
            if (name := PurePosixPath(member.filename).name) in _FILES
            and member.file_size <= _MOST_BYTES
        }
