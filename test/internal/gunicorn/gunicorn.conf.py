import os

worker_class = "sync"
# The arbiter must not rescue a stalled worker: the stall is what is being tested.
timeout = 0
# It would be made in the home folder.
control_socket_disable = True


def post_worker_init(worker):
    with open("booted", "a") as file:
        file.write(f"{os.getpid()}\n")
