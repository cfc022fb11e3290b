"""A user's code, made ready for workers, with a digest that changes when its results could."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.loading import folder_named, module_named, passing_imports
from harness.user_code.fingerprint import fingerprint
from harness.user_code.packing import pack
from harness.user_code.sources import Imports, read_imports


@dataclass(frozen=True)
class Shipment:
    package: bytes
    code: str
    imports: Imports


def ship(value: Any, references: Sequence[str], code: list[Any], whole: bool) -> Shipment:
    """`code` is what runs when the value is used, and `references` say where it was found."""
    folder = folder_named(*references)
    package, by_name = pack(value, folder, [part for part in code if isinstance(part, type)], whole)
    with passing_imports(folder):
        digest, imported_late = fingerprint(code)
        imports = read_imports(by_name | imported_late, named=set(filter(None, map(module_named, references))))
    return Shipment(package, "".join([digest, *(source for _, source in imports)]), imports)
