"""The confined child process, which is the only place where an uploaded file is opened.

    worker's slots --(socket: folder, exit code)-- zygote --(fork)-- child --(fork)-- refits

The zygote starts with no credentials and does the slow imports once for all the slots. A slot and
its child exchange plain data through the files of a scratch folder. A slot never opens a pickle.
"""
