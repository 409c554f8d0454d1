import signal

# A shell starts background jobs with SIGINT ignored, and then the tests of Ctrl-C would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
