"""The LoRA layers of one network: which adapters act, and which are folded into its weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from framewire._core.extras import import_extra


class ScaledAdapter(NamedTuple):
    """An adapter, by the name that peft knows it under, and how strongly it acts."""

    adapter: str
    strength: float
    alpha: float | None


class Network:
    """Merges by hand, for two reasons.

    Subtracting a LoRA again leaves rounding errors that grow with every merge, so the weights are restored
    from a copy. And while peft knows of a merge, it ignores every other adapter and every change of scale.
    """

    def __init__(self, module: Any) -> None:
        self._module = module
        self._merged: tuple[ScaledAdapter, ...] = ()
        self._originals: list[tuple[Any, Mapping[str, Any]]] = []

    def layers(self, adapter: str | None = None) -> list[Any]:
        if not hasattr(self._module, "peft_config") and adapter is None:
            return []
        kind = import_extra("peft.tuners.tuners_utils", extra="models").BaseTunerLayer
        found = [layer for layer in self._module.modules() if isinstance(layer, kind)]
        return found if adapter is None else [layer for layer in found if adapter in layer.r]

    def can_merge(self) -> bool:
        """Weights that are quantised, or offloaded layer by layer, cannot be added to."""
        torch = import_extra("torch", extra="models")
        return all(
            type(weight) is torch.nn.Parameter
            and weight.is_floating_point()
            and weight.element_size() > 1
            and not weight.is_meta
            for weight in self._module.parameters()
        )

    def apply(self, *, merged: tuple[ScaledAdapter, ...], dynamic: tuple[ScaledAdapter, ...]) -> None:
        if merged != self._merged or (self._originals and not merged):
            self._restore()
            for layer in self.layers():
                self._merge(layer, _activate(layer, merged))
            self._merged = merged
        for layer in self.layers():
            _activate(layer, dynamic)

    def delete(self, adapter: str) -> None:
        for layer in self.layers(adapter):
            # peft would otherwise warn, and switch on some other adapter in its place.
            layer.set_adapter([name for name in layer.active_adapters if name != adapter])
            layer.delete_adapter(adapter)
        getattr(self._module, "peft_config", {}).pop(adapter, None)

    def _merge(self, layer: Any, adapters: list[str]) -> None:
        if not adapters:
            return
        base = layer.get_base_layer()
        own = base.named_parameters(recurse=False)
        self._originals.append((base, {name: value.detach().to("cpu", copy=True) for name, value in own}))
        try:
            layer.merge(safe_merge=True, adapter_names=adapters)
        finally:
            layer.merged_adapters.clear()

    def _restore(self) -> None:
        for base, originals in self._originals:
            for name, value in originals.items():
                getattr(base, name).data.copy_(value)
        self._originals, self._merged = [], ()


def _activate(layer: Any, scaled: tuple[ScaledAdapter, ...]) -> list[str]:
    scales: dict[str, float] = {}
    for adapter, strength, alpha in scaled:
        if adapter in layer.r:
            own_alpha = getattr(layer, "lora_alpha", {}).get(adapter)
            scale = strength * alpha / own_alpha if alpha and own_alpha else strength
            scales[adapter] = scales.get(adapter, 0) + scale
    layer.set_adapter(list(scales))
    for adapter, scale in scales.items():
        layer.set_scale(adapter, scale)
    return list(scales)
