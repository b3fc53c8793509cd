"""`tunery token`. It works on the database, so that the first token needs no token."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from tunery.cli import options
from tunery.cli.output import note, print_json, print_rows
from tunery.primitives.errors import Error


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("create", "list", "revoke"))
    parser.add_argument("name", nargs="?", help="whose token it is")
    parser.add_argument(
        "--scopes",
        default="read",
        type=lambda scopes: scopes.lower().replace(",", " ").split(),
        help="any of read,tune,worker,admin (default: read)",
    )
    options.add_database(parser)
    options.add_json(parser)


def run(arguments: Namespace) -> None:
    from tunery.server import tokens

    database, name = options.database(arguments), arguments.name
    if arguments.action == "list":
        _list(tokens.list_tokens(database), arguments.json)
    elif not name:
        raise Error(f"`tunery token {arguments.action}` needs a name")
    elif arguments.action == "revoke":
        tokens.revoke(database, name)
        note(f"revoked the token of {name}")
    else:
        secret = tokens.create(database, name, arguments.scopes)
        if arguments.json:
            print_json({"name": name, "scopes": arguments.scopes, "token": secret})
        else:
            print(secret)
        note("only its hash is stored, so this token cannot be shown again")


def _list(tokens: Sequence[Any], as_json: bool) -> None:
    records = [
        {"name": each.name, "scopes": sorted(each.scopes), "created_at": each.created_at, "revoked_at": each.revoked_at}
        for each in tokens
    ]
    if as_json:
        print_json({"tokens": records})
    elif records:
        print_rows([{**record, "scopes": ",".join(record["scopes"])} for record in records])
    else:
        note("there are no tokens")
