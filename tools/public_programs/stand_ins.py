"""Random data in the formats and sizes of public data sets, so that loaders do their real work.

Each public function takes a program's root folder and may be called on it again.
"""

import json
import os
import pickle
import struct
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

PHOTO_SIZES = [(640, 480), (640, 427), (640, 480), (480, 640), (640, 426), (500, 375)]
PHOTOS = 24
DETECTION_IMAGES = 2000


def nothing(root):
    """For a program that computes its own data."""


def mnist(root, under="data"):
    rng = np.random.default_rng(0)
    folder = _folder(root, under, "MNIST/raw")
    for split, count in (("train", 60_000), ("t10k", 10_000)):
        images = struct.pack(">4i", 2051, count, 28, 28) + rng.bytes(count * 28 * 28)
        labels = struct.pack(">2i", 2049, count) + rng.integers(0, 10, count, np.uint8).tobytes()
        (folder / f"{split}-images-idx3-ubyte").write_bytes(images)
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(labels)


def cifar(root):
    rng = np.random.default_rng(0)
    folder = _folder(root, "data/cifar-10-batches-py")
    batch = {
        "data": rng.integers(0, 256, (10_000, 3072), np.uint8),
        "labels": rng.integers(0, 10, 10_000).tolist(),
    }
    (folder / "test_batch").write_bytes(pickle.dumps(batch))
    for number in range(1, 6):
        _link(folder / "test_batch", folder / f"data_batch_{number}")
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": list("0123456789")}))


def cifar100(root):
    rng = np.random.default_rng(0)
    folder = _folder(root, "data/cifar-100-python")
    for split, count in (("train", 50_000), ("test", 10_000)):
        batch = {
            "data": rng.integers(0, 256, (count, 3072), np.uint8),
            "fine_labels": rng.integers(0, 100, count).tolist(),
        }
        (folder / split).write_bytes(pickle.dumps(batch))
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": list(map(str, range(100)))}))


def movielens(root):
    """MovieLens-1M's 6,040 users, who rate about 165 of 3,416 films each."""
    rng = np.random.default_rng(0)
    counts = np.minimum(19 + rng.geometric(1 / 146, 6040), 2300)
    rows = (
        f"{user} {film + 1}"
        for user, count in enumerate(counts, 1)
        for film in rng.choice(3416, count, replace=False).tolist()
    )
    _write_lines(_folder(root, "python/data") / "ml-1m.txt", rows)


def wikitext(root):
    """WikiText-2's 33,278 words with Zipf frequencies, in a third of its length."""
    rng = np.random.default_rng(0)
    folder = _folder(root, "word_language_model/data/wikitext-2")
    vocabulary = 33_277  # The program adds <eos>.
    weights = 1 / np.arange(1, vocabulary + 1)
    for split, count in (("train", 700_000), ("valid", 40_000), ("test", 40_000)):
        words = rng.choice(vocabulary, count, p=weights / weights.sum())
        words[:vocabulary] = np.arange(vocabulary)
        lines = rng.permutation(words).reshape(-1, 100).tolist()
        _write_lines(folder / f"{split}.txt", (" ".join(map(str, line)) for line in lines))


def shakespeare(root):
    rng = np.random.default_rng(0)
    folder = _folder(root, "data/shakespeare_char")
    for split, count in (("train", 1_003_854), ("val", 111_540)):
        rng.integers(0, 65, count, np.uint16).tofile(folder / f"{split}.bin")
    (folder / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": 65}))


def lego(root):
    """A Blender scene of 800 x 800 RGBA views. It has few, as a step reads only one."""
    rng = np.random.default_rng(0)
    folder = _folder(root, "data/nerf_synthetic/lego")
    _picture(rng, 800, 800).convert("RGBA").save(folder / "view.png", compress_level=1)
    for split, count in (("train", 12), ("val", 1), ("test", 1)):
        frames = [
            {"file_path": "./view", "transform_matrix": _camera(angle)}
            for angle in rng.uniform(0, 2 * np.pi, count)
        ]
        scene = {"camera_angle_x": 0.69, "frames": frames}
        (folder / f"transforms_{split}.json").write_text(json.dumps(scene))


def boxes_in_csv(root):
    folder = _folder(root, "data")
    rows = []
    for number, (name, _, objects) in enumerate(_detections(folder, DETECTION_IMAGES)):
        _link(folder / name, folder / f"{number}.jpg")
        for (x, y, width, height), kind in objects:
            rows.append(f"data/{number}.jpg,{x},{y},{x + width},{y + height},kind{kind}")
    _write_lines(folder / "train.csv", rows)
    _write_lines(folder / "classes.csv", (f"kind{kind},{kind}" for kind in range(80)))


def coco(root):
    categories = [{"id": kind + 1, "name": f"kind{kind}"} for kind in range(80)]
    for split, count in (("train2017", DETECTION_IMAGES), ("val2017", 4)):
        images, annotations = [], []
        for name, (width, height), objects in _detections(_folder(root, "data", split), count):
            images.append({"id": len(images), "file_name": name, "width": width, "height": height})
            for box, kind in objects:
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": images[-1]["id"],
                        "category_id": kind + 1,
                        "bbox": box,
                        "area": float(box[2] * box[3]),
                        "iscrowd": 0,
                    }
                )
        index = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
        path = _folder(root, "data/annotations") / f"instances_{split}.json"
        path.write_text(json.dumps(index))


def ett(root):
    rng = np.random.default_rng(0)
    start = datetime(2016, 7, 1)
    rows = [
        ",".join(map(str, [start + timedelta(hours=hour), *readings]))
        for hour, readings in enumerate(rng.normal(size=(17_420, 7)).tolist())
    ]
    header = "date,HUFL,HULL,MUFL,MULL,LUFL,LULL,OT"
    _write_lines(_folder(root, "data/ETT") / "ETTh1.csv", [header, *rows])


def modelnet(root):
    """One cloud for each of 40 classes: 10,000 points on an ellipsoid, each with a direction."""
    rng = np.random.default_rng(0)
    folder = _folder(root, "data/modelnet40_normal_resampled")
    names = [f"shape{kind}" for kind in range(40)]
    row = ",".join(["%.6f"] * 6) + "\n"
    for name in names:
        directions = rng.normal(size=(10_000, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        cloud = np.hstack([directions * rng.uniform(0.2, 1, 3), directions])
        text = row * len(cloud) % tuple(cloud.ravel().tolist())
        (_folder(folder, name) / f"{name}_0001.txt").write_text(text)
    _write_lines(folder / "modelnet40_shape_names.txt", names)
    for split, repeats in (("train", 246), ("test", 2)):
        clouds = [f"{name}_0001" for name in names] * repeats
        _write_lines(folder / f"modelnet40_{split}.txt", clouds)


def _detections(folder, count):
    """Write a few JPEGs; yield `count` times a name, a size and about seven boxes, as in COCO."""
    rng = np.random.default_rng(0)
    photos = [(f"photo{n}.jpg", PHOTO_SIZES[n % len(PHOTO_SIZES)]) for n in range(PHOTOS)][:count]
    for name, size in photos:
        _picture(rng, *size).save(folder / name, quality=95)
    for number in range(count):
        name, size = photos[number % len(photos)]
        shape = (rng.geometric(1 / 7), 2)
        sides = rng.integers(16, np.array(size) // 2, shape)
        boxes = np.hstack([rng.integers(0, size - sides), sides]).tolist()
        yield name, size, [(box, int(rng.integers(80))) for box in boxes]


def _picture(rng, width, height):
    """Blurred noise, which compresses about as well as a photograph."""
    coarse = rng.integers(0, 256, (height // 6, width // 6, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def _camera(angle):
    """The pose of a camera that faces the origin from four units away."""
    sin, cos = np.sin(angle), np.cos(angle)
    return [[cos, 0, sin, 4 * sin], [0, 1, 0, 0], [-sin, 0, cos, 4 * cos], [0, 0, 0, 1]]


def _folder(*parts):
    folder = Path(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _link(source, name):
    name.unlink(missing_ok=True)
    os.link(source, name)


def _write_lines(path, lines):
    path.write_text("\n".join(lines) + "\n")
