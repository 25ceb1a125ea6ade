"""What doctor finds. These fields are the keys of its JSON."""

from dataclasses import dataclass, field

from gfxbridge._cli.dxgi import Row
from gfxbridge._core.identity import Adapter


@dataclass
class Device:
    api: str
    id: str  # tells apart devices of one name, as in "EGL device 1" or "cuda:1"
    name: str
    gpu: bool
    uuid: str | None
    pci: str | None
    version: str | None = None
    driver: str | None = None

    @classmethod
    def of(cls, api: str, identifier: str, adapter: Adapter, version: str | None, driver: str | None) -> "Device":
        uuid = adapter.uuid.hex() if adapter.uuid else None
        return cls(api, identifier, adapter.name, adapter.is_gpu, uuid, adapter.pci, version, driver)


@dataclass
class Trip:
    """One kind of resource, sent to compute and back."""

    kind: str
    route: str | None = None
    copies: str | None = None
    reason: str | None = None
    error: str | None = None


@dataclass
class Pair:
    graphics: str  # a device's id
    compute: str
    same_device: bool
    resources: list[Trip]


@dataclass
class Report:
    version: str
    python: str
    platform: str
    graphics: list[Device] = field(default_factory=list)
    compute: list[Device] = field(default_factory=list)
    dxgi: list[Row] = field(default_factory=list)  # Windows only
    unavailable: dict[str, str] = field(default_factory=dict)  # what did not start, and why
    pairs: list[Pair] = field(default_factory=list)
    crashed: list[str] = field(default_factory=list)  # the drivers that ended a probe, or hung it
    advice: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Something can be shared, every round trip was exact, and no driver crashed."""
        return bool(self.pairs) and not self.crashed and not self.has_failed_trips

    @property
    def has_failed_trips(self) -> bool:
        return any(trip.error for pair in self.pairs for trip in pair.resources)
