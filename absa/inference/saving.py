"""The saved format: JSON and safetensors, no pickle. docs/saved.md describes it."""

import json
import math
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_model, save_model
from torch import nn
from torch.overrides import TorchFunctionMode

from absa.data.schema import Schema
from absa.data.tokens import Tokenizer
from absa.errors import BAD_JSON, InputError
from absa.inference.prediction import Prediction
from absa.io import folder
from absa.io.files import accessing, at_line, read_text
from absa.models.architecture import Architecture
from absa.models.registry import MODELS
from absa.settings import GROUPS, Settings
from absa_kernels import __version__

FORMAT_VERSION = 1

CONFIG, WEIGHTS = "model.json", "model.safetensors"
METRICS, PREDICTIONS, MINED = "metrics.json", "predictions.jsonl", "mined.jsonl"
REPORT_FILES = (METRICS, PREDICTIONS, MINED)
FILES = (CONFIG, WEIGHTS, *REPORT_FILES)


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a run found: the contents of metrics.json, predictions.jsonl and mined.jsonl."""

    metrics: dict[str, Any]
    predictions: list[Prediction] | None
    mined: list[dict[str, Any]] | None


class Saved(NamedTuple):
    architecture: Architecture
    settings: Settings
    schema: Schema
    module: nn.Module


def save(path: Path, model: Saved, report: Report | None, overwrite: bool) -> None:
    config = {
        "format_version": FORMAT_VERSION,
        "written_by": f"absa-kernels {__version__}",
        "model": model.architecture.name,
        "built_in": MODELS.get(model.architecture.name) is model.architecture,
        "tokenizer": model.schema.tokenizer_name,
        "settings": model.architecture.values(model.settings),
        "schema": {
            name: getattr(model.schema, name) for name in ("labels", "categories", "seen", "words")
        },
    }
    with folder.replacing(path, FILES, overwrite) as scratch:
        try:
            save_model(model.module, str(scratch / WEIGHTS))
        except SafetensorError as error:  # a full disk, for one
            raise InputError(f"cannot save to {path}: {error}") from None
        config["weights_crc32"] = _checksum(scratch / WEIGHTS)
        _write(scratch / CONFIG, [config], indent=2)
        if report:
            _write_report(scratch, report)
        shutil.copymode(scratch / CONFIG, scratch / WEIGHTS)  # safetensors ignores the umask


def save_report(path: Path, report: Report) -> None:
    """Replaces the report beside a model that is already saved."""
    with folder.replacing(path, REPORT_FILES, overwrite=True) as scratch:
        _write_report(scratch, report)


def _write_report(path: Path, report: Report) -> None:
    _write(path / METRICS, [report.metrics], indent=2)
    if report.predictions is not None:
        _write(path / PREDICTIONS, (prediction._record() for prediction in report.predictions))
    if report.mined is not None:
        _write(path / MINED, report.mined)


def load(path: Path, architecture: Architecture | None, tokenizer: Tokenizer | None) -> Saved:
    config_path = _require(path, CONFIG)
    config = _parse(read_text(config_path), config_path)
    with interpreting(config_path):
        _check_version(config)
        architecture = _architecture(config, architecture)
        if unknown := config["settings"].keys() - GROUPS.keys() - architecture.options.keys():
            raise InputError(f"unknown setting {min(unknown)!r}; upgrade absa-kernels")
        settings = architecture.restore({**architecture.defaults, **config["settings"]})
        lists: dict[str, Any] = {
            name: tuple(config["schema"][name]) for name in ("labels", "categories", "words")
        }
        if not all(isinstance(name, str) for names in lists.values() for name in names):
            raise TypeError("labels, categories and words are strings")
        schema = Schema(seen=config["schema"]["seen"], tokenizer=None, **lists)
        schema = schema.with_tokenizer(config["tokenizer"], tokenizer)

    weights = _require(path, WEIGHTS)
    try:
        # Beyond the saved tensors, allow for the starting vectors, which not every model keeps.
        budget = _Budget(2 * _count_numbers(weights) + 1024 * len(schema.words))
        # The weights drawn here are about to be replaced.
        with interpreting(config_path), torch.random.fork_rng([]), budget:
            vectors = torch.empty(len(schema.words), settings.embedding_size).zero_()
            module = architecture.build(vectors, schema, settings)
        load_model(module, weights)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{weights} is truncated, damaged or unreadable: {error}") from None
    except (MemoryError, RuntimeError):
        raise InputError(f"{weights} does not hold the model that {CONFIG} describes") from None
    # A copy that was cut short can have its full length, with zeros for the rest.
    if "weights_crc32" in config and config["weights_crc32"] != _checksum(weights):
        raise InputError(f"{weights} is damaged, or from another model: its checksum is wrong")
    return Saved(architecture, settings, schema, module.eval())


class _Budget(TorchFunctionMode):
    """Stops a model from being built far larger than its saved weights, before memory is used.

    It counts what layers ask of `torch.empty`. Building the whole model on the meta device first
    would do too, but the imports behind that add seconds to every command.
    """

    def __init__(self, numbers: int) -> None:
        self.left = numbers + (1 << 22)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.empty:
            self.left -= func(*args, **(kwargs or {}) | {"device": "meta"}).numel()
        if self.left < 0:
            raise MemoryError
        return func(*args, **kwargs or {})


def _count_numbers(weights: Path) -> int:
    """How many numbers a safetensors file holds, from its header alone."""
    with safe_open(weights, "pt") as file:
        names = file.keys()
        return sum(math.prod(file.get_slice(name).get_shape()) for name in names)


def load_predictions(path: Path) -> list[dict[str, Any]]:
    return _lines(_require(path, PREDICTIONS, "it was trained without test data"))


def load_metrics(path: Path) -> dict[str, Any] | None:
    """None for a model that `train` did not make."""
    file = folder.find(path, METRICS)
    return _parse(read_text(file), file) if file else None


def load_mined(path: Path, count: int) -> list[dict[str, Any]]:
    words = _lines(file := _require(path, MINED))
    if len(words) != count:
        raise InputError(f"{file} is truncated or damaged: it has {len(words)} of {count} words")
    return words


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Blame the file for valid JSON of the wrong shape."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except BAD_JSON as error:
        raise InputError(f"{path} is damaged: {error!r}") from None


def _check_version(config: dict[str, Any]) -> None:
    if config["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"it has format {config['format_version']}, and absa-kernels {__version__} reads "
            f"up to {FORMAT_VERSION}; upgrade absa-kernels"
        )


def _architecture(config: dict[str, Any], given: Architecture | None) -> Architecture:
    name = config["model"]
    if given is not None:
        if given.name != name:
            raise InputError(f"it holds {name}, not {given.name}")
        return given
    if not config["built_in"]:
        raise InputError(f"{name} is not built in; pass its architecture= to from_pretrained")
    if name not in MODELS:
        raise InputError(f"unknown model {name!r}; upgrade absa-kernels")
    return MODELS[name]


def _require(path: Path, name: str, cause: str = "the folder is incomplete") -> Path:
    if found := folder.find(path, name):
        return found
    if not path.is_dir():
        raise InputError(f"{path} is not a folder" if path.exists() else f"{path} does not exist")
    if not any(folder.find(path, other) for other in FILES):
        cause = "it is not a saved model"
    raise InputError(f"{path} has no {name}: {cause}")


def _checksum(path: Path) -> int:
    checksum = 0
    with accessing(path), open(path, "rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _lines(file: Path) -> list[dict[str, Any]]:
    lines = enumerate(read_text(file).split("\n"), 1)
    return [_parse(line, file, number) for number, line in lines if line.strip()]


def _parse(text: str, path: Path, first_line: int = 1) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise at_line(path, line, f"truncated or damaged JSON ({error.msg})") from None
    except RecursionError:
        raise at_line(path, first_line, "damaged JSON (it is nested too deeply)") from None
    except ValueError:
        raise at_line(path, first_line, "damaged JSON (a number is too long)") from None
    if not isinstance(value, dict):
        raise at_line(path, first_line, "expected a JSON object")
    return value


def _write(path: Path, values: Iterable[Any], indent: int | None = None) -> None:
    # A lone surrogate has no UTF-8, but its backslash escape is valid JSON.
    with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(json.dumps(v, ensure_ascii=False, indent=indent) + "\n" for v in values)
