"""Where a missing wait is added, and how surely. Lines with a plus are the fix."""

import textwrap

import pytest
from fixing import fixed
from samples import check_files, lay_out

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

HEAD = "import time, torch\nx = torch.ones(9, device='cuda')\ntorch.cuda.synchronize()\n"
MAIN = "torch.cuda.current_stream()"
NEW = "torch.cuda.Stream()"
DOWNLOAD = "host = x.to('cpu', non_blocking=True)"

# The code of the one finding, whether it has a safe fix, and the program.
CASES = {
    "a timer that starts before the wait": (
        "TSY302",
        True,
        """
        def measure(model):
        +    if torch.cuda.is_initialized():
        +        torch.cuda.synchronize()
            start = time.time()
            torch.cuda.synchronize()
            model(x)
            torch.cuda.synchronize()
            return time.time() - start
        """,
    ),
    "a wait that uncovers another fault": (
        "TSY301",
        True,
        """
        y = x @ x
        +if torch.cuda.is_initialized():
        +    torch.cuda.synchronize()
        start = time.time()
        y = x @ x
        +if torch.cuda.is_initialized():
        +    torch.cuda.synchronize()
        print(time.time() - start)
        """,
    ),
    "work on another GPU, by a tensor that is out of sight": (
        "TSY301",
        False,
        """
        def since(start):
            return time.time() - start
        def measure():
            y = torch.ones(9, device="cuda:1")
            torch.cuda.synchronize(1)
            start = time.time()
            y @ y
            print(since(start))
        """,
    ),
    "a stream that is passed in": (
        "TSY401",
        True,
        f"""
        def double(side):
            with torch.cuda.stream(side):
                y = x * 2
        +    {MAIN}.wait_stream(side)
            return y + 1
        double({NEW})
        """,
    ),
    "a stream that is made in a branch": (
        "TSY401",
        False,
        f"""
        if overlap:
            side = {NEW}
            with torch.cuda.stream(side):
                x.mul_(2)
        +{MAIN}.wait_stream(side)
        y = x + 1
        """,
    ),
    "a stream that methods share": (
        "TSY401",
        False,
        f"""
        class Doubler:
            def __init__(self):
                self.side = {NEW}
            def start(self):
                with torch.cuda.stream(self.side):
                    self.y = x * 2
            def run(self):
                self.start()
        +        {MAIN}.wait_stream(self.side)
                return self.y + 1
        Doubler().run()
        """,
    ),
    "a stream of an object, outside its class": (
        "TSY401",
        False,
        f"""
        class Doubler:
            def __init__(self):
                self.side = {NEW}
            def start(self):
                with torch.cuda.stream(self.side):
                    return x * 2
        y = Doubler().start()
        z = y + 1
        """,
    ),
    "a stream that another function has under the same name": (
        "TSY401",
        False,
        f"""
        def start(x):
            side = {NEW}
            with torch.cuda.stream(side):
                return x * 2
        def run(side):
            y = start(x)
            return y + 1
        run(None)
        """,
    ),
    "work on another GPU, by a tensor that is not proven": (
        "TSY301",
        False,
        """
        model = torch.nn.Linear(9, 9).to("cuda:1")
        start = time.time()
        model(load().to("cuda:1"))
        print(time.time() - start)
        """,
    ),
    "memory that has no name": (
        "TSY402",
        False,
        f"""
        side = {NEW}
        def fetch():
            with torch.cuda.stream(side):
                y = torch.ones(9, device="cuda")
            {MAIN}.wait_stream(side)
            return y
        for step in range(9):
            x += fetch()
        """,
    ),
    "two side streams": (
        "TSY401",
        True,
        f"""
        first, second = {NEW}, {NEW}
        with torch.cuda.stream(second):
            with torch.cuda.stream(first):
                y = x * 2
        +    second.wait_stream(first)
            z = y + 1
        """,
    ),
    "a switch in a helper": (
        "TSY401",
        False,
        f"""
        side = {NEW}
        def switch():
            torch.cuda.set_stream(side)
        y = x * 2
        switch()
        z = y + 1
        """,
    ),
    "a download on a side stream": (
        "TSY204",
        True,
        f"""
        side = {NEW}
        with torch.cuda.stream(side):
            {DOWNLOAD}
        {MAIN}.synchronize()
        +side.synchronize()
        print(host)
        """,
    ),
    "a download on a stream that is made in a branch": (
        "TSY204",
        False,
        f"""
        if overlap:
            side = {NEW}
            with torch.cuda.stream(side):
                {DOWNLOAD}
        {MAIN}.synchronize()
        +side.synchronize()
        print(host)
        """,
    ),
    "a download on a stream that may be None": (
        "TSY204",
        False,
        f"""
        side = {NEW} if overlap else None
        with torch.cuda.stream(side):
            {DOWNLOAD}
        {MAIN}.synchronize()
        print(host)
        """,
    ),
    "a download on a helper's own stream": (
        "TSY204",
        False,
        f"""
        def download():
            side = {NEW}
            with torch.cuda.stream(side):
                return x.to("cpu", non_blocking=True)
        host = download()
        {MAIN}.synchronize()
        print(host)
        """,
    ),
    "a download that is asked for by position": (
        "TSY204",
        False,
        """
        host = torch.empty(9, pin_memory=True)
        print(host.copy_(x, True))
        """,
    ),
    "memory of a stream in a list": (
        "TSY402",
        False,
        f"""
        streams = [{NEW}, {NEW}]
        for step in range(9):
            with torch.cuda.stream(streams[0]):
                y = torch.ones(9, device="cuda")
            {MAIN}.wait_stream(streams[0])
            x += y
        """,
    ),
    "memory that a list holds": (
        "TSY402",
        False,
        f"""
        side = {NEW}
        for step in range(9):
            with torch.cuda.stream(side):
                parts = [torch.ones(9, device="cuda")]
            {MAIN}.wait_stream(side)
            x += parts[0]
        """,
    ),
}


def sides(text):
    lines = textwrap.dedent(text).splitlines(keepends=True)
    before = "".join(line for line in lines if line[0] != "+")
    return HEAD + before, HEAD + "".join(line.removeprefix("+") for line in lines)


@pytest.mark.parametrize(("code", "is_safe", "text"), CASES.values(), ids=CASES)
def test_a_wait_is_added_only_where_it_can_be_named(code, is_safe, text):
    before, after = sides(text)
    assert [finding.code for finding in check(before, Settings())] == [code]
    assert fixed(before) == (after if is_safe else before)
    assert fixed(before, unsafe=True) == after


@pytest.mark.parametrize("use", ["print(download(x))", "y = download(x).sum()"])
def test_a_wait_cannot_go_before_the_statement_that_downloads(use):
    source = f"{HEAD}def download(x):\n    {DOWNLOAD}\n    return host\n{use}\n"
    assert fixed(source) == source
    assert fixed(source, unsafe=True) == source.replace("non_blocking=True", "non_blocking=False")


@pytest.mark.parametrize("name", ["two side streams", "a download on a side stream"])
def test_no_stream_is_proven_beside_exec(name):
    before, after = (f"exec(settings)\n{side}" for side in sides(CASES[name][2]))
    assert fixed(before) == before
    assert fixed(before, unsafe=True) == after


def test_a_stream_of_another_file_is_not_named(tmp_path):
    streams = f"import torch\nside = {NEW}\ndef on_side():\n    side.wait_stream({MAIN})\n"
    streams += "    return torch.cuda.stream(side)\n"
    main, _ = sides("""
        import streams
        for step in range(9):
            y = torch.ones(9, device="cuda")
            with streams.on_side():
                x.add_(y)
        """)
    lay_out(tmp_path, {"streams.py": streams, "main.py": main})
    (finding,) = check_files(tmp_path, ["main.py"])["main.py"]
    assert (finding.code, finding.edits) == ("TSY402", ())


def test_a_download_in_another_file_is_not_touched(tmp_path):
    moves = f"def download(x):\n    {DOWNLOAD}\n    return host\n"
    main = f"{HEAD}import moves\nprint(moves.download(x))\n"
    lay_out(tmp_path, {"moves.py": moves, "main.py": main})
    (finding,) = check_files(tmp_path, ["main.py"])["main.py"]
    assert (finding.code, finding.edits) == ("TSY204", ())


def test_a_tensor_that_another_file_may_pass_does_not_name_the_gpu():
    source, _ = sides("""
        def measure(rows):
            weight = torch.ones(9, device="cuda:1")
            weight = weight * 2
            torch.cuda.synchronize(1)
            start = time.time()
            rows @ weight
            return time.time() - start
        measure(torch.ones(9, device="cuda:1"))
        """)
    assert "if rows.is_cuda:" in fixed(source)
    assert "rows.is_cuda" not in fixed(source, unsafe=True, beside="run(script.measure)\n")
