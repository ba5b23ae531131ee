"""Hands its arguments, folder, environment and streams to the fork server, and ends as the fork ended.

It starts once for every command, so it imports only modules that are built into Python.
"""

import _signal
import _socket
import marshal
import posix
import sys

address, *arguments = sys.argv[1:]
request = marshal.dumps((arguments, posix.getcwd(), posix.environ))
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in (0, 1, 2))

connection = _socket.socket(_socket.AF_UNIX)
connection.connect(address)
connection.sendmsg([len(request).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
connection.sendall(request)

exit_code = int(connection.recv(16))
if exit_code < 0:
    if -exit_code != _signal.SIGKILL:
        _signal.signal(-exit_code, _signal.SIG_DFL)
    posix.kill(posix.getpid(), -exit_code)
posix._exit(exit_code)
