"""Finding out whether a device can be trusted, before the work and after an error."""

import torch

from orthoray.support.errors import first_line


class DeviceFaultError(RuntimeError):
    """A fault has broken this process's CUDA context, so that every later call will fail."""


def launch_kernel(device: torch.device) -> None:
    """Run a kernel and wait for it. A card can be seen, and hold tensors, and yet run none."""
    torch.ones(2, device=device).sum().item()


def why_unusable(device: torch.device) -> str | None:
    """Return why torch cannot compute on this GPU, with the fix; or None if it can."""
    if torch.version.cuda is None:
        return "this build of torch has no CUDA; install one that has"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return (
            f"torch, built for CUDA {torch.version.cuda}, finds no usable GPU "
            f"({first_line(error)}); update the NVIDIA driver, or install a torch for an older CUDA"
        )
    try:
        launch_kernel(device)
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            return f"a first kernel failed ({first_line(error)}); check the card with nvidia-smi"
        major, minor = torch.cuda.get_device_capability(device)
        build = "for CUDA 12.6" if (major, minor) < (7, 5) else "for a newer CUDA"
        return (
            f"torch, built for CUDA {torch.version.cuda}, has no kernels for the "
            f"{torch.cuda.get_device_name(device)} (compute capability {major}.{minor}); "
            f"install PyTorch's build {build}"
        )
    return None


def raise_if_broken(device: torch.device, error: Exception) -> None:
    """Raise DeviceFaultError if `error` has left the device unable to run even one kernel."""
    try:
        launch_kernel(device)
    except torch.OutOfMemoryError:
        pass
    except RuntimeError:
        raise DeviceFaultError(first_line(error)) from None
