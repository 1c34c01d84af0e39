"""Builds the guest's disks: a cached Debian 12 root, and a fresh copy of this checkout."""

import fcntl
import hashlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from harness import BUILD, ROOT, run

CACHE = Path(os.environ.get("PROFD_GUEST_CACHE", "/var/cache/profd-tests"))
FILES = Path(__file__).with_name("files")
KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
UNUSED_IMAGE_LIFE_S = 3 * 24 * 3600

SETUP = """
systemctl enable test-shell.service
systemctl mask getty.target serial-getty@.service timers.target e2scrub_reap.service
echo guest > /etc/hostname
systemd-machine-id-setup
"""


def _packages():
    def section(name):
        return run(ROOT / "scripts/packages", "list", name).stdout.split()

    # The -dev packages bring every shared library that the programs may be linked with.
    libraries = [name for name in section("build") if name.endswith("-dev")]
    return sorted({*section("guest"), *libraries, *KERNELS.values()})


def _bootstrap(packages, directory):
    root = directory / "root"
    run(
        "mmdebstrap",
        "--variant=apt",
        f"--include={','.join(packages)}",
        "--aptopt=Acquire::Retries 3",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        "bookworm",
        root,
        # The kernels have NVMe and ext4 built in, so they boot without an initrd.
        env={"INITRD": "No"},
        timeout=1500,
    )
    shutil.copy(FILES / "test-shell", root / "usr/local/sbin")
    shutil.copy(FILES / "test-shell.service", root / "etc/systemd/system")
    run("chroot", root, "sh", "-ec", SETUP)
    for version in KERNELS:
        (kernel,) = root.glob(f"boot/vmlinuz-{version}.*")
        kernel.rename(directory / f"vmlinuz-{version}")
    run("mkfs.ext4", "-q", "-d", root, directory / "root.img", "4G", timeout=600)
    shutil.rmtree(root)


def _remove_unused_images():
    for image in CACHE.glob("image-*"):
        if time.time() - image.stat().st_mtime > UNUSED_IMAGE_LIFE_S:
            shutil.rmtree(image)


def root_image():
    """The directory that holds root.img and vmlinuz-VERSION, built if need be."""
    packages = _packages()
    recipe = [*packages, SETUP, *(path.read_text() for path in sorted(FILES.iterdir()))]
    image = CACHE / f"image-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            print(f"Building the guest's image in {image}; this takes minutes.", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=CACHE) as staging:
                built = Path(staging, "image")
                built.mkdir()
                os.chmod(staging, 0o755)
                _bootstrap(packages, built)
                built.rename(image)
        image.touch()
        _remove_unused_images()
    return image


def write_checkout_image(path, extra_files):
    """The sources and the built programs, as a file system that the guest mounts on /src."""
    with tempfile.TemporaryDirectory() as staging:
        copy = Path(staging, "src")
        sources_only = shutil.ignore_patterns(".*", "build*", "node_modules", "__pycache__")
        shutil.copytree(ROOT, copy, ignore=sources_only, symlinks=True)
        # The host's tests may be changing these caches meanwhile.
        caches = ("runtimes", "go-cache", "java-*", "tmp*")
        products_only = shutil.ignore_patterns("obj", "unit", "sanitize", "fuzz", "deb", *caches)
        shutil.copytree(BUILD, copy / "build", ignore=products_only, symlinks=True)
        (copy / "extra").mkdir()
        for file in extra_files:
            shutil.copy(file, copy / "extra")
        copy.chmod(0o755)
        run("mkfs.ext4", "-q", "-L", "checkout", "-d", copy, path, "2G")


if __name__ == "__main__":
    print(root_image())
