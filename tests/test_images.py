import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile

from fastcf.io import _pixels, images
from fastcf.io.images import image_size, list_images, read_frames, read_image

UPRIGHT = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


@pytest.fixture
def rgb(rng):
    return rng.integers(0, 256, (6, 9, 3), dtype=np.uint8)


@pytest.fixture
def reread(tmp_path):
    def reread(image, suffix="png", **options):
        path = tmp_path / f"café 1.{suffix}"
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
        pixels = read_image(path)
        assert image_size(path) == pixels.shape[1::-1]
        assert pixels.flags.writeable and pixels.flags.c_contiguous and pixels.dtype.isnative
        return pixels

    return reread


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize("suffix", ["png", "BMP", "tif", "ppm"])
def test_colour_and_grey_round_trip(reread, rgb, suffix):
    np.testing.assert_array_equal(reread(rgb, suffix), rgb, strict=True)
    np.testing.assert_array_equal(reread(rgb[..., 0], suffix), rgb[..., 0], strict=True)


@pytest.mark.parametrize("orientation", UPRIGHT)
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation(reread, rgb, suffix, orientation):
    for image in (rgb, rgb[..., 0]):
        expected = UPRIGHT[orientation](reread(image, suffix))
        np.testing.assert_array_equal(reread(image, suffix, exif=exif(orientation)), expected)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_damaged_exif_is_passed_over(reread, rgb, suffix):
    np.testing.assert_array_equal(reread(rgb, suffix, exif=b"Exif\0\0nonsense"), reread(rgb, suffix))


@pytest.mark.parametrize(("suffix", "dtype"), [("png", "<u2"), ("pgm", "<u2"), ("tif", ">u2"), ("tif", "i4")])
def test_deep_grey_keeps_its_values(reread, suffix, dtype):
    values = np.array([[0, 255, 256], [40000, 1, 65535]], np.uint16)
    np.testing.assert_array_equal(reread(values.astype(dtype), suffix), values, strict=True)


def test_floats_span_zero_to_one(reread):
    assert reread(np.float32([[0, 0.25, 1]]), "tif").tolist() == [[0, 16384, 65535]]


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("f4", [-10, 0, 30]),
        ("f4", [0, 1e-6, 4e-6]),
        ("i1", [-10, 0, 30]),
        ("i2", [-1000, 0, 3000]),
        ("i4", [0, 100_000, 400_000]),
    ],
)
def test_sensor_values_are_stretched(tmp_path, dtype, values, compression, byteorder):
    tifffile.imwrite(tmp_path / "a.tif", np.array([values], dtype), compression=compression, byteorder=byteorder)
    assert read_image(tmp_path / "a.tif").tolist() == [[0, 16384, 65535]]


def test_uint32_does_not_wrap(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint32([[0, 10**9, 4 * 10**9]]))
    assert read_image(tmp_path / "a.tif").tolist() == [[0, 16384, 65535]]


@pytest.mark.parametrize(
    ("dtype", "fill", "declared"),
    [("f4", np.finfo("f4").min, "-3.40282e+38"), ("f8", 9.97e36, "9.97e36"), ("i2", -32768, "-32768")],
)
def test_a_declared_fill_value_does_not_flatten_the_image(tmp_path, dtype, fill, declared):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[fill, -10, 0, 30]], dtype), extratags=[(42113, "s", 0, declared)])
    assert read_image(tmp_path / "a.tif").tolist() == [[0, 0, 16384, 65535]]


def test_an_undeclared_fill_value_is_data(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.int16([[-32768, 16383, 32767]]))
    assert read_image(tmp_path / "a.tif").tolist() == [[0, 49151, 65535]]


def test_missing_values_are_black(reread):
    values = np.float32([[np.nan, -9999, 10, 20, 50]])
    assert reread(values, "tif", tiffinfo={42113: "-9999"}).tolist() == [[0, 0, 0, 16384, 65535]]


@pytest.mark.parametrize("values", [np.uint16([[0, 65535]]), np.float32([[0, 1]])])
def test_a_tiff_in_which_zero_is_white(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="miniswhite")
    assert read_image(tmp_path / "a.tif").tolist() == [[65535, 0]]


def test_12_bits_span_the_whole_range(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.uint8([[0xFF, 0xF3, 0x33]]))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(12)
        file.pages[0].tags["ImageWidth"].overwrite(2)
    assert read_image(path).tolist() == [[65535, 65535 // 5]]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_stacks_other_pages_are_not_dropped_in_silence(tmp_path, rng, dtype):
    stack = rng.integers(0, 256, (5, 6, 9), dtype)
    tifffile.imwrite(tmp_path / "a.tif", stack)
    with pytest.warns(UserWarning, match=r"a\.tif: only the first.*read_frames"):
        np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), stack[0])
    np.testing.assert_array_equal(list(read_frames(tmp_path / "a.tif")), stack, strict=True)


def test_png_exif_after_the_pixels(tmp_path, rgb):
    Image.fromarray(rgb).save(path := tmp_path / "a.png")
    content = path.read_bytes()
    end = content.rindex(b"IEND") - 4
    path.write_bytes(content[:end] + png_chunk(b"eXIf" + exif(6).tobytes()[6:]) + content[end:])
    np.testing.assert_array_equal(read_image(path), UPRIGHT[6](rgb))
    assert image_size(path) == (6, 9)


def test_palette_cmyk_and_one_bit(reread, rgb):
    palette = Image.fromarray(rgb).quantize(16)
    np.testing.assert_array_equal(reread(palette), np.reshape(palette.getpalette(), (-1, 3))[np.array(palette)])
    np.testing.assert_allclose(reread(Image.new("CMYK", (9, 6), (0, 255, 255, 0)), "jpg")[0, 0], [255, 0, 0], atol=2)
    assert reread(np.array([[True, False]])).tolist() == [[255, 0]]


def test_transparency_lies_over_white(reread):
    rgba = np.uint8([[[10, 20, 30, 255], [10, 20, 30, 0], [0, 0, 255, 51]]])
    assert reread(rgba).tolist() == [[[10, 20, 30], [255, 255, 255], [204, 204, 255]]]
    assert reread(rgba[..., [0, 3]]).tolist() == [[10, 255, 204]]
    assert reread(np.uint8([[3, 4]]), transparency=3).tolist() == [[255, 4]]
    assert reread(np.uint16([[300, 4]]), transparency=300).tolist() == [[65535, 4]]
    assert reread(Image.new("P", (2, 1)), transparency=0, exif=exif(6)).tolist() == [[[255] * 3]] * 2


def test_bad_files_are_named(tmp_path, rng):
    Image.fromarray(rng.integers(0, 256, (60, 90), dtype=np.uint8)).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:1500])
    (tmp_path / "text.jpg").write_text("not an image")
    (tmp_path / "empty.jpg").touch()
    for name in ("cut.jpg", "text.jpg", "empty.jpg", "missing.jpg"):
        with pytest.raises(OSError, match=name):
            read_image(tmp_path / name)


def png_chunk(kind_and_data):
    return struct.pack(">I", len(kind_and_data) - 4) + kind_and_data + struct.pack(">I", zlib.crc32(kind_and_data))


def png_header(path, width, height):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT"]
    body = b"".join(map(png_chunk, chunks))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    return path


@pytest.mark.parametrize("pillow_limit", [Image.MAX_IMAGE_PIXELS, None])
def test_huge_images_are_refused_from_the_header(tmp_path, monkeypatch, pillow_limit):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillow_limit)
    with pytest.raises(ValueError, match=rf"big\.png: .*limit of {images.MAX_PIXELS:,} pixels.*1\.8 GB"):
        read_image(png_header(tmp_path / "big.png", 30000, 20000))


@pytest.mark.filterwarnings("error")
def test_pillows_warning_as_an_error_is_not_called_damage(tmp_path):
    with pytest.raises(Image.DecompressionBombWarning):
        read_image(png_header(tmp_path / "big.png", 12000, 10000))


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_size_does_not_decode(tmp_path, monkeypatch, rgb, suffix):
    Image.fromarray(rgb).save(tmp_path / f"a.{suffix}")
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    assert image_size(tmp_path / f"a.{suffix}") == (9, 6)


def test_list_images(tmp_path):
    wanted = ["a.PNG", "b/é 1.Jpeg", "c.jpg"]
    for name in [*wanted, "._c.jpg", ".cache/d.jpg", "notes.txt", "folder.jpg/e.xml"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert list_images(str(tmp_path)) == [tmp_path / name for name in wanted]
    with pytest.raises(OSError, match="nowhere"):
        list_images(tmp_path / "nowhere")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM"])
def test_mutated_files_give_pixels_or_a_named_error(tmp_path, rng, rgb, monkeypatch, kind):
    monkeypatch.setattr(_pixels, "MAX_PIXELS", 10**6)
    Image.fromarray(rgb).save(buffer := io.BytesIO(), kind, exif=exif(6))
    for _ in range(100):
        content = np.frombuffer(buffer.getvalue(), np.uint8).copy()
        content[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        (tmp_path / "mutant").write_bytes(content[: rng.integers(3 * len(content))].tobytes())
        try:
            assert read_image(tmp_path / "mutant").dtype in (np.uint8, np.uint16)
        except (OSError, ValueError) as error:
            assert "mutant" in str(error)


def test_import_is_light():
    code = "import sys, fastcf.io.images; assert not {'numba', 'scipy', 'pyfftw', 'tifffile'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
