"""Vulkan's validation layer, below gfxbridge's own, with its messages in a file."""

import re
from pathlib import Path


def variables(folder):
    """The environment in which a new Vulkan instance is validated."""
    settings = Path(folder, "vk_layer_settings.txt")
    choices = {
        "debug_action": "VK_DBG_LAYER_ACTION_LOG_MSG",
        "report_flags": "error,warn",
        "log_filename": Path(folder, "validation.log"),
        "duplicate_message_limit": 0,
    }
    settings.write_text("".join(f"khronos_validation.{name} = {value}\n" for name, value in choices.items()))
    return {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", "VK_LAYER_SETTINGS_PATH": str(settings)}


def complaints(folder):
    """Each so far. The file exists only if the layer was loaded."""
    return re.findall(r"^.*Validation (?:Error|Warning).*", Path(folder, "validation.log").read_text(), re.M)
