"""stalling_fs.py FILE MOUNTPOINT FLAG: serves FILE over FUSE, and stalls while FLAG exists."""

import os
import stat
import sys
import time
from pathlib import Path

import fusepy


class StallingFileSystem(fusepy.Operations):
    def __init__(self, content, flag):
        self.content = content
        self.flag = flag

    def __call__(self, operation, *args):
        while os.path.exists(self.flag):
            time.sleep(0.1)
        return super().__call__(operation, *args)

    def getattr(self, path, fh=None):
        kind = stat.S_IFDIR if path == "/" else stat.S_IFREG
        return {"st_mode": kind | 0o755, "st_nlink": 1, "st_size": len(self.content)}

    def read(self, path, size, offset, fh):
        return self.content[offset:][:size]


if __name__ == "__main__":
    source, mountpoint, flag = sys.argv[1:]
    fusepy.FUSE(StallingFileSystem(Path(source).read_bytes(), flag), mountpoint, foreground=True)
