"""Every change that we make to another library or to global state.

Each is a context manager that is undone on leaving. Runs that overlap in one process share a patch, and the
last one to leave undoes it (`scope.py`).

While trials run, through `trials.trial_patches`:

- `output.py`: `sys.stdout`, `sys.stderr`, the root logger's level and the console's log handlers.
- `threads.py`: `Thread.start`, `ThreadPoolExecutor.submit` and the ends of `queue.Queue`.
- `children.py`: the ways to start a child process, in `os`, `subprocess` and `multiprocessing`.
- `signals.py`, at a concurrency of 1: the handler of SIGURG, which interrupts the main thread.
- `wire/`: where httpx, httpx2, aiohttp, urllib3 and `http.client` send a request, once each is imported.
- `imports.py`: a finder in `sys.meta_path`, which notices those imports.
- `langchain.py`: the methods of LangChain's chat and embedding models, if the project imported LangChain.
- `langchain_callbacks.py`: a hook that adds our callback to LangChain's runs.

While a project is loaded and run:

- `import_path.py`: `sys.path` and `sys.modules`.
- `keys.py`: lookups of providers' keys in `os.environ`, and httpcore's pools, which send no placeholder.
- `env_file.py`: the variables of the config's `env_file`, in `os.environ`.
- `sent_credentials.py`, until the project has loaded: where HTTP libraries send a request, to read its keys.
- `process.py`: the working directory is put back.
- `csv_limit.py`: the `csv` module's limit on the size of a field.

Only in the process of one of our commands:

- `signals.py`: the handlers of Ctrl-C and SIGTERM during a run.
- `debugger.py`: `sys.breakpointhook`, during a run. `echo.py` shows the output that `output.py` captures.
- `exit.py`: `os._exit`, until the process ends, so that the project can't exit with 0.
- `process.py`: the garbage collector, SIGTERM and the dashboard's variables. Three of its changes last until
  the process ends, on purpose: the Action's token stays hidden, the standard streams keep escaping what they
  can't encode, and objects stay frozen for the garbage collector.
"""
