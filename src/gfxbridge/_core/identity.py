"""Deciding whether two APIs are looking at one device."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Adapter:
    """What an API says of a device. Identifiers that it does not offer are None."""

    name: str
    is_gpu: bool = True
    uuid: bytes | None = None
    pci: str | None = None
    luid: bytes | None = None
    # Linked GPUs share a LUID. A compute device has one chain bit; graphics has a mask of them.
    node_mask: int | None = None
    # Whether the API tells nothing but the driver's own name for the device, which twin cards have in common.
    is_known_by_name: bool = False


def pci_address(domain: int, bus: int, device: int, function: int = 0) -> str:
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function:x}"


def same_device(graphics: Adapter, compute: Adapter) -> bool:
    """Match by LUID and chain mask, else by UUID, else by PCI address, unless only the name is known."""
    if graphics.is_known_by_name:
        return graphics.name == compute.name
    if graphics.luid and compute.luid:
        # With no mask, as on a hybrid laptop, only the first GPU of the chain is accepted.
        mask = 1 if graphics.node_mask is None else graphics.node_mask
        return graphics.luid == compute.luid and bool(mask & (compute.node_mask or 1))
    if graphics.uuid and graphics.uuid == compute.uuid:
        return True
    # Two drivers of one card can derive different UUIDs, so unequal ones prove nothing.
    return graphics.pci is not None and graphics.pci == compute.pci
