"""The saved format: JSON and safetensors, no pickle. docs/saved.md describes it.

Format 1 has no blend or baseline. A blend with cues is saved in format 4, a model with an encoder
or one that finds terms in format 3, and any other in format 2. model.json has the checksums
`weights_crc32`, `blend_crc32`, `encoder_crc32` and `audit_crc32`, and the mean `text_length` and
`text_sentences` in training.
"""

import json
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import Field, dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load as deserialise
from safetensors.torch import load_file, load_model, save_model
from safetensors.torch import save as serialise
from torch.overrides import TorchFunctionMode

from absa import migration
from absa.data.pretrained import Pretrained
from absa.data.schema import Schema
from absa.data.tokens import Tokenizer
from absa.errors import BAD_JSON, InputError
from absa.evaluation.audit import Audit
from absa.evaluation.baselines import BagOfWords
from absa.inference.prediction import Model, Prediction
from absa.io import folder
from absa.io.files import accessing, read_text
from absa.models.architecture import Architecture
from absa.models.blend import Blend
from absa.models.config import Config
from absa.models.registry import MODELS, is_listed
from absa.settings import GROUPS
from absa_kernels import __version__

FORMAT_VERSION = 4

CONFIG, WEIGHTS = "model.json", "model.safetensors"
METRICS, PREDICTIONS, MINED = "metrics.json", "predictions.jsonl", "mined.jsonl"
BLEND, BASELINE = "blend.safetensors", "baseline.safetensors"
ENCODER, AUDIT = "encoder.json", "audit.json"
REPORT_FILES = (METRICS, PREDICTIONS, MINED, BASELINE)
FILES = (CONFIG, WEIGHTS, BLEND, ENCODER, AUDIT, *REPORT_FILES)
_CRCS = {WEIGHTS: "weights_crc32", BLEND: "blend_crc32"}  # their keys in model.json
_CRCS |= {ENCODER: "encoder_crc32", AUDIT: "audit_crc32"}
_MEANS = "text_length", "text_sentences"

Part = TypeVar("Part", Blend, BagOfWords)


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a run found: the contents of metrics.json, predictions.jsonl and mined.jsonl."""

    metrics: dict[str, Any]
    predictions: list[Prediction] | None
    mined: list[dict[str, Any]] | None


@dataclass(eq=False, repr=False)
class Saved(Model):
    """All that a folder holds."""

    baseline: BagOfWords | None = None  # fitted on the same data, to compare with
    report: Report | None = None


def save(path: Path, model: Saved, overwrite: bool) -> None:
    architecture = model.config.architecture
    config = {
        "format_version": _oldest_format(model),
        "written_by": f"absa-kernels {__version__}",
        "model": architecture.name,
        "built_in": is_listed(architecture.base or architecture),
        "tokenizer": model.schema.tokenizer_name,
        "settings": model.config.values,
        "schema": {
            name: getattr(model.schema, name)
            for name in ("labels", "categories", *_MEANS, "seen", "words")
        },
    }
    with folder.replacing(path, FILES, overwrite) as scratch:
        try:
            save_model(model.module, str(scratch / WEIGHTS))
        except SafetensorError as error:  # a full disk, for one
            raise InputError(f"cannot save to {path}: {error}") from None
        if model.blend:
            _write_part(scratch / BLEND, model.blend)
        for name, part in {ENCODER: model.schema.encoder, AUDIT: model.audit}.items():
            if part:
                _write(scratch / name, [part.to_json()])
        config |= {k: _checksum(scratch / f) for f, k in _CRCS.items() if (scratch / f).exists()}
        _write(scratch / CONFIG, [config], indent=2)
        _write_report(scratch, model)
        shutil.copymode(scratch / CONFIG, scratch / WEIGHTS)  # safetensors ignores the umask


def save_report(path: Path, model: Saved) -> None:
    """Replaces the report beside a model that is already saved."""
    with folder.replacing(path, REPORT_FILES, overwrite=True) as scratch:
        _write_report(scratch, model)


def _write_report(path: Path, model: Saved) -> None:
    if model.baseline:
        _write_part(path / BASELINE, model.baseline)
    if not (report := model.report):
        return
    _write(path / METRICS, [report.metrics], indent=2)
    if report.predictions is not None:
        _write(path / PREDICTIONS, (prediction._record() for prediction in report.predictions))
    if report.mined is not None:
        _write(path / MINED, report.mined)


def _oldest_format(model: Saved) -> int:
    """The first that holds it, so that as many releases as can will open it."""
    if model.blend and model.blend.cues:
        return FORMAT_VERSION
    return 3 if model.config.architecture.base else 2


def _write_part(file: Path, part: Blend | BagOfWords) -> None:
    """A dataclass's tensors, with its other fields as the bytes of a JSON object."""
    values = {_stored(field): getattr(part, field.name) for field in fields(part)}
    tensors = {k: v.contiguous() for k, v in values.items() if isinstance(v, torch.Tensor)}
    rest = json.dumps({k: v for k, v in values.items() if k not in tensors}).encode()
    tensors["json"] = torch.frombuffer(bytearray(rest), dtype=torch.uint8)
    file.write_bytes(serialise(tensors))


def _stored(field: Field) -> str:
    return field.metadata.get("stored", field.name)


def _read_part(file: Path, kind: type[Part], remedy: str = "") -> Part:
    try:
        tensors: dict[str, Any] = deserialise(file.read_bytes())
        tensors |= json.loads(tensors.pop("json").numpy().tobytes())
        return kind(**{f.name: tensors[_stored(f)] for f in fields(kind) if _stored(f) in tensors})
    except (OSError, SafetensorError, *BAD_JSON) as error:
        raise InputError(f"{file} is truncated, damaged or unreadable: {error}{remedy}") from None


def _load_baseline(path: Path, schema: Schema) -> BagOfWords | None:
    """None for a model that was not trained by `train`."""
    if not (file := folder.find(path, BASELINE)):
        return None
    remedy = "; the model works without it"
    bag = _read_part(file, BagOfWords, remedy)
    if bag.polarity.shape != (len(bag.words) + len(schema.categories) + 1, len(schema.labels)):
        raise InputError(f"{file} is from another model{remedy}")
    return bag


def load(path: Path, architecture: Architecture | None, tokenizer: Tokenizer | None) -> Saved:
    config = _read_json(config_path := _require(path, CONFIG))
    with interpreting(config_path):
        _check_version(config)
        architecture = _architecture(config, architecture)
        if unknown := config["settings"].keys() - GROUPS.keys() - architecture.options.keys():
            raise InputError(f"unknown setting {min(unknown)!r}; upgrade absa-kernels")
        restored = Config.restore(architecture, migration.completed(config["settings"]))
        lists: dict[str, Any] = {
            name: tuple(config["schema"][name]) for name in ("labels", "categories", "words")
        }
        if not all(isinstance(name, str) for names in lists.values() for name in names):
            raise TypeError("labels, categories and words are strings")
        means: dict[str, Any] = {k: float(config["schema"].get(k) or 0) or None for k in _MEANS}
        schema = Schema(seen=config["schema"]["seen"], **means, **lists)
        schema = schema.with_tokenizer(config["tokenizer"], tokenizer)

    # A copy that was cut short can have its full length, with zeros for the rest.
    files = {name: _checked(path, name, config[k]) for name, k in _CRCS.items() if k in config}
    if restored.settings.encoder:
        file = files.get(ENCODER) or _checked(path, ENCODER, None)
        schema = replace(schema, encoder=_read_json(file, Pretrained.from_json))
    weights = _require(path, WEIGHTS)
    try:
        # Beyond the saved tensors, allow for the starting vectors, which not every model keeps.
        numbers = sum(tensor.numel() for tensor in load_file(weights).values())  # only mapped
        budget = _Budget(2 * numbers + 1024 * len(schema.words))
        # The weights drawn here are about to be replaced.
        with interpreting(config_path), torch.random.fork_rng([]), budget:
            vectors = torch.empty(len(schema.words), restored.settings.embedding_size).zero_()
            module = restored.build(vectors, schema)
        load_model(module, weights)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{weights} is truncated, damaged or unreadable: {error}") from None
    except (MemoryError, RuntimeError):
        raise InputError(f"{weights} does not hold the model that {CONFIG} describes") from None
    blend = _read_part(files[BLEND], Blend) if BLEND in files else None
    audit = _read_json(files[AUDIT], Audit.from_json) if AUDIT in files else None
    return Saved(restored, schema, module.eval(), blend, _load_baseline(path, schema), audit=audit)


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


def load_predictions(path: Path) -> list[dict[str, Any]]:
    return _lines(_require(path, PREDICTIONS, "it was trained without test data"))


def load_metrics(path: Path) -> dict[str, Any] | None:
    """None for a model that `train` did not make."""
    return _read_json(file) if (file := folder.find(path, METRICS)) else None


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


def _checked(path: Path, name: str, expected: object) -> Path:
    if _checksum(file := _require(path, name)) != expected:
        raise InputError(f"{file} is damaged, truncated or another model's: its checksum differs")
    return file


def _checksum(path: Path) -> int:
    checksum = 0
    with accessing(path), open(path, "rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _read_json(file: Path, interpret: Callable[[Any], Any] = dict) -> Any:
    value = _parse(read_text(file), file)
    with interpreting(file):
        return interpret(value)


def _lines(file: Path) -> list[dict[str, Any]]:
    lines = enumerate(read_text(file).split("\n"), 1)
    return [_parse(line, file, number) for number, line in lines if line.strip()]


def _parse(text: str, path: Path, line: int = 1) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
        problem = "expected a JSON object"
    except json.JSONDecodeError as error:
        line, problem = line + error.lineno - 1, f"truncated or damaged JSON ({error.msg})"
    except RecursionError:
        problem = "damaged JSON (it is nested too deeply)"
    except ValueError:
        problem = "damaged JSON (a number is too long)"
    raise InputError(f"{path}, line {line}: {problem}")


def _write(path: Path, values: Iterable[Any], indent: int | None = None) -> None:
    # A lone surrogate has no UTF-8, but its backslash escape is valid JSON.
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(json.dumps(v, ensure_ascii=False, indent=indent) + "\n" for v in values)
