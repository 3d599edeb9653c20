"""Trying again after an error that a network file system may get over by itself."""

import errno
import logging
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

PAUSES = (0.5, 3, 15)
"""Seconds before each further try. Together they outlast a hiccup of a file server, but not an outage."""

_LASTING = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
    *(errno.EACCES, errno.EPERM, errno.EROFS),
    *(errno.ENOENT, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG),
}


def retried[R](task: Callable[..., R], *arguments: object) -> R:
    """Call a task that is safe to repeat. A full disk, a missing right or a wrong path is raised at once."""
    for pause in PAUSES:
        try:
            return task(*arguments)
        except OSError as error:
            if error.errno in _LASTING:
                raise
            log.warning("warning: %s; trying again in %g s", error, pause)
        time.sleep(pause)
    return task(*arguments)
