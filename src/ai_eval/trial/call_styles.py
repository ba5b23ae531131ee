"""Takes a call through its steps in each of four styles: whole or streamed, and sync or async."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

_END_OF_STREAM = object()


class CallStyles(ABC):
    """A call that can be made in any style. Unless a subclass says otherwise, it is live and is not kept."""

    @abstractmethod
    def finish(self, result: Any, *, partial: bool = False, encoded: Any = None) -> None:
        """Takes a live result. For a call that failed, there is nothing to finish.

        `partial` is for a stream that was not read to its end, and `encoded` for a result that the caller
        has encoded already.
        """

    @property
    def is_replayed(self) -> bool:
        """Whether a recording answers this call, so that it must not be made."""
        return False

    def replay(self) -> Any:
        """Returns the recorded result."""
        raise NotImplementedError

    def running(self) -> AbstractContextManager[None]:
        """Marks the code that makes the live call."""
        return nullcontext()

    def _replay_chunks(self) -> Iterator[Any]:
        yield from self.replay()

    def _encode_chunk(self, chunk: Any) -> list[Any]:
        """Returns a list of the chunk as it is stored, or an empty one."""
        return []

    def make(self, live: Callable[[], Any]) -> Any:
        """Returns the recorded result, or else that of `live`."""
        if self.is_replayed:
            return self.replay()
        with self.running():
            result = live()
        self.finish(result)
        return result

    async def amake(self, live: Callable[[], Awaitable[Any]]) -> Any:
        """Does what `make` does, for an async call."""
        if self.is_replayed:
            return self.replay()
        with self.running():
            result = await live()
        self.finish(result)
        return result

    def stream(self, live: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """Yields the recorded chunks, or else those of `live` as they arrive."""
        if self.is_replayed:
            yield from self._replay_chunks()
            return
        with self._collecting_chunks() as collect:
            with self.running():
                source = iter(live())
            while True:
                with self.running():  # Not around the `yield`, where the reader's own code runs.
                    chunk = next(source, _END_OF_STREAM)
                if chunk is _END_OF_STREAM:
                    break
                collect(chunk)
                yield chunk

    async def astream(self, live: Callable[[], AsyncIterator[Any]]) -> AsyncIterator[Any]:
        """Does what `stream` does, for an async stream."""
        if self.is_replayed:
            for chunk in self._replay_chunks():
                yield chunk
            return
        with self._collecting_chunks() as collect:
            source = aiter(live())
            while True:
                with self.running():
                    chunk = await anext(source, _END_OF_STREAM)
                if chunk is _END_OF_STREAM:
                    break
                collect(chunk)
                yield chunk

    @contextmanager
    def _collecting_chunks(self) -> Iterator[Callable[[Any], None]]:
        """Yields a function that takes each chunk. Finishes the call when the stream ends or is closed."""
        chunks: list[Any] = []
        encoded_chunks: list[Any] = []

        def collect(chunk: Any) -> None:
            chunks.append(chunk)
            encoded_chunks.extend(self._encode_chunk(chunk))  # At once, as the reader may change it.

        def finish(partial: bool) -> None:
            encoded = {"chunks": encoded_chunks} if len(encoded_chunks) == len(chunks) else None
            self.finish(chunks, partial=partial, encoded=encoded)

        try:
            yield collect
        except GeneratorExit:
            finish(partial=True)
            raise
        finish(partial=False)
