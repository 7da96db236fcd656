"""Ctrl-C ends a command within seconds, also while a library works and Python cannot hear it."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import time

INTERRUPTED, _SECONDS_TO_TIDY_UP = 130, 3


def stop_soon_after_ctrl_c() -> None:
    """Outputs appear whole or not at all, so the process may end at any moment."""
    listener, speaker = socket.socketpair()
    speaker.setblocking(False)
    signal.set_wakeup_fd(speaker.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while signal.SIGINT not in listener.recv(64):
            pass
        print(
            "\nStopped. `zoo run` and `zoo predict` go on from here if run again.", file=sys.stderr
        )
        time.sleep(_SECONDS_TO_TIDY_UP)
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
