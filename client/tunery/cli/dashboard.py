"""`tunery dashboard`"""

from argparse import ArgumentParser, Namespace

from tunery.cli import options, serve

DEFAULT_ADDRESS = "127.0.0.1:7451"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--listen", default=DEFAULT_ADDRESS, metavar="HOST:PORT", help="port 0 takes a free one (default: %(default)s)"
    )
    options.add_database(parser)
    serve.add_security(parser)


def run(arguments: Namespace) -> None:
    from tunery.server import Server, Settings

    stopping = serve.stop_on_signals()
    security = {name: getattr(arguments, name) for name in serve.SECURITY}
    with Server(
        Settings(db=options.database(arguments), listen=None, dashboard=arguments.listen, **security)
    ) as server:
        print(f"dashboard on {server.dashboard_url}", flush=True)
        stopping.wait()
