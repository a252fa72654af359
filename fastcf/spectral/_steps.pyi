REGISTER_BYTES: int
KERNELS: dict[str, int]

def executable(plan: object) -> tuple[int, int, int, int]: ...
