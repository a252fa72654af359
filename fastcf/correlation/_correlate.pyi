TILE: tuple[int, int]
KERNELS: dict[str, int]
