"""The default method on the next larger backbone."""

from core.methods.dino import Dino


class DinoBase(Dino):
    name = "dino-base"
    summary = "The recommended method on DINOv2 base, at about three times the cost."

    @property
    def backbone(self) -> str:
        return "vit_base_patch14_reg4_dinov2.lvd142m"

    def get_cache_key(self, size: tuple[int, int], *, is_query: bool) -> str:
        return f"{self.settings.patches} {is_query}"
