"""TIFF's layouts. Pillow is the oracle for those that it reads right."""

import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from fastcf.io import has_frames, image_size, read_frames, read_image

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.fixture
def stack(rng):
    return rng.integers(0, 1024, (5, 24, 40), np.uint16)


def shown_by_pillow(path):
    with path.open("rb") as file, Image.open(file) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB" if image.mode == "LAB" else "RGBA").convert("RGBA")
        flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
        return np.asarray(flat.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *((m, c) for m in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "LAB") for c in (None, "tiff_lzw", "packbits")),
        *((mode, "jpeg") for mode in ("L", "RGB", "CMYK", "YCbCr")),
        *(("1", compression) for compression in ("group3", "group4", "tiff_ccitt")),
        ("RGB", "tiff_adobe_deflate"),
        ("YCbCr", "tiff_lzw"),
    ],
)
def test_ordinary_files_look_as_in_pillow(path, rng, mode, compression, orientation):
    source = Image.fromarray(rng.integers(0, 256, (24, 41, 4), np.uint8))
    image = source.convert(mode) if mode in ("LA", "RGBA") else source.convert("RGB").convert(mode)
    if mode == "CMYK":
        image = Image.merge(mode, source.split())
    image.save(path, compression=compression, tiffinfo={274: orientation})
    pixels = read_image(path)
    assert (pixels.dtype, image_size(path)) == (np.uint8, pixels.shape[1::-1])
    np.testing.assert_allclose(pixels, shown_by_pillow(path).astype(int), atol=1)


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("byteorder", "<>")
def test_deep_colour_keeps_its_values(path, stack, planar, compression, byteorder):
    colour = np.moveaxis(stack[:3], 0, 2)
    layout = {"planarconfig": "separate" if planar else "contig", "compression": compression, "byteorder": byteorder}
    tifffile.imwrite(path, stack[:3] if planar else colour, photometric="rgb", **layout)
    np.testing.assert_array_equal(read_image(path), colour, strict=True)


def test_colour_floats_share_one_scale(path):
    tifffile.imwrite(path, np.float64([[[-10, 0, 30], [0, 0, 0]]]), photometric="rgb")
    assert read_image(path).tolist() == [[[0, 16384, 65535], [16384] * 3]]


@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha", "unspecified"])
def test_a_fourth_sample(path, kind):
    blue = 13107 if kind == "assocalpha" else 65535
    tifffile.imwrite(path, np.uint16([[[0, 0, blue, 13107]]]), photometric="rgb", extrasamples=[kind])
    assert read_image(path).tolist() == [[[0, 0, 65535] if kind == "unspecified" else [52428, 52428, 65535]]]


@pytest.mark.parametrize(
    "layout",
    [
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"truncate": True},
        {"ome": True},
        {"bigtiff": True, "tile": (16, 16), "compression": "zstd"},
        {"volumetric": True, "tile": (16, 16)},
        {"planarconfig": "separate", "photometric": "minisblack"},
    ],
)
def test_every_plane_of_a_stack_is_a_frame(path, stack, layout):
    tifffile.imwrite(path, stack, **layout)
    np.testing.assert_array_equal(list(read_frames(path)), stack, strict=True)
    assert has_frames(path) and image_size(path) == (40, 24)
    with pytest.warns(UserWarning, match="only the first"):
        np.testing.assert_array_equal(read_image(path), stack[0])


def test_interleaved_bands_are_frames(path, stack):
    tifffile.imwrite(path, np.moveaxis(stack, 0, 2), photometric="minisblack", planarconfig="contig")
    np.testing.assert_array_equal(list(read_frames(path)), stack, strict=True)


def test_the_pages_of_a_fax(path, stack):
    pages = [Image.fromarray(plane[: 10 + n] > 500) for n, plane in enumerate(stack)]
    pages[0].save(path, compression="group4", save_all=True, append_images=pages[1:])
    assert [frame.tolist() for frame in read_frames(path)] == [(np.array(page) * 255).tolist() for page in pages]


@pytest.mark.parametrize("order", [1, -1])
def test_thumbnails_are_not_frames(path, stack, order):
    with tifffile.TiffWriter(path) as file:
        for step in (1, 4)[::order]:
            file.write(stack[0, ::step, ::step], subfiletype=int(step > 1))
    assert not has_frames(path) and image_size(path) == (40, 24)
    np.testing.assert_array_equal(read_image(path), stack[0])


@pytest.mark.parametrize("subfiletype", [1, 3])
def test_a_stack_whose_pages_are_all_marked_as_reduced(path, stack, subfiletype):
    tifffile.imwrite(path, stack, subfiletype=subfiletype)
    tifffile.imwrite(path, stack[0, ::4, ::4], subfiletype=subfiletype, append=True)
    np.testing.assert_array_equal(list(read_frames(path)), stack, strict=True)


@pytest.mark.parametrize(("count", "target"), [(1, 0), (5, 4), (5, 1), (150, 0), (150, 149)])
def test_pages_that_link_back_are_read_once(path, rng, count, target):
    planes = rng.integers(0, 256, (count, 6, 8), np.uint8)
    tifffile.imwrite(path, planes, photometric="minisblack", byteorder="<")
    with tifffile.TiffFile(path) as file:
        link, offset = file.pages.next_page_offset, file.pages[target].offset
    with path.open("r+b") as file:
        file.seek(link)
        file.write(offset.to_bytes(4, "little"))
    np.testing.assert_array_equal(list(islice(read_frames(path), count + 1)), planes)
    assert has_frames(path) == (count > 1)


def test_twelve_bit_jpeg_has_white_at_65535(path):
    tifffile.imwrite(path, np.full((16, 16), 3000, np.uint16), compression="jpeg", bitspersample=12)
    np.testing.assert_allclose(read_image(path), 3000 * 65535 / 4095, atol=32)


@pytest.mark.parametrize("compression", [None, "jpeg"])
@pytest.mark.parametrize("xmp", [b'<a tiff:Orientation="6"/>', b"<tiff:Orientation>6</tiff:Orientation>"])
@pytest.mark.parametrize(("tags", "turns"), [({}, -1), ({274: 3}, 2)])
def test_xmp_gives_the_orientation_if_no_tag_does(path, compression, xmp, tags, turns):
    ramp = np.arange(240, dtype=np.uint8).reshape(12, 20)
    Image.fromarray(ramp).save(path, compression=compression, tiffinfo={700: xmp} | tags)
    np.testing.assert_allclose(read_image(path), np.rot90(ramp, turns).astype(int), atol=8)
    assert image_size(path) == np.rot90(ramp, turns).shape[::-1]


def test_tifffiles_log_stays_off_stderr(path, stack):
    """In a process of its own, since pytest handles every log."""
    tifffile.imwrite(path, stack[0], extratags=[("GDAL_NODATA", "s", 0, "None")])
    script = "import sys, fastcf; fastcf.read_image(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True).stderr == b""


def test_a_page_that_kept_its_stacks_description(path, stack):
    tifffile.imwrite(path, stack[0], description="ImageJ=1.54f\nimages=5\nslices=5\n", metadata=None)
    np.testing.assert_array_equal(list(read_frames(path)), stack[:1])


@pytest.mark.parametrize("layout", [{"compression": "lzw"}, {"imagej": True}, {"imagej": True, "truncate": True}])
def test_a_cut_stack_gives_its_whole_frames_and_then_an_error(path, stack, layout):
    tifffile.imwrite(path, stack, **layout)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(OSError, match=r"a\.tif: damaged"):
        frames.extend(read_frames(path))
    np.testing.assert_array_equal(frames, stack[:2])


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "jpeg"])
def test_a_cut_page_is_an_error(path, stack, compression):
    tifffile.imwrite(path, stack[0].astype(np.uint8), compression=compression)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(OSError, match=r"a\.tif: damaged"):
        read_image(path)


@pytest.mark.parametrize(("tag", "value"), [("ImageWidth", 0), ("PhotometricInterpretation", 5)])
def test_a_page_without_pixels_is_an_error(path, stack, tag, value):
    tifffile.imwrite(path, stack[0], compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags[tag].overwrite(value)
    with pytest.raises(OSError, match=r"a\.tif: damaged"):
        read_image(path)


def test_a_huge_page_is_refused_from_the_header(path, stack):
    tifffile.imwrite(path, stack[0])
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(30000)
    with pytest.raises(ValueError, match=r"a\.tif: .*over the limit"):
        read_image(path)
