"""`python -m tilefill` prints what this installation can do."""

from . import __version__, cache_info, get_num_threads
from . import _tilefill_native as native
from ._errors import BackendUnavailableError
from ._run import registry


def main() -> None:
    print(f"tilefill {__version__}")
    print("back ends:")
    for name in registry.backends():
        try:
            status = f"ready for {registry.started(name).device} arrays"
        except BackendUnavailableError as error:
            status = f"unavailable: {str(error).partition(': ')[2]}"
        print(f"  {name:6} {status}")
    instruction_set, _, stream_bytes = native.tuning()
    print(f"instruction set: {instruction_set} (available: {', '.join(native.instruction_sets())})")
    print(f"streaming stores: from {stream_bytes / 2**20:.0f} MiB")
    print(f"threads: {get_num_threads()}")
    print(f"buffer cache: up to {cache_info().limit / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
