"""Usage: writer.py CONNINFO FOLDER

Two clients insert numbers until FOLDER/stop exists. Each number whose commit is acknowledged goes
into FOLDER/acknowledged.
"""

import itertools
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import psycopg2


def write(conninfo: str, folder: Path, first: int) -> None:
    numbers = itertools.count(first, 2)
    with open(folder / "acknowledged", "a", buffering=1) as acknowledged:
        while not (folder / "stop").exists():
            try:
                with closing(psycopg2.connect(conninfo, connect_timeout=10)) as connection:
                    connection.autocommit = True
                    cursor = connection.cursor()
                    while not (folder / "stop").exists():
                        number = next(numbers)
                        cursor.execute("INSERT INTO ledger VALUES (%s, version() LIKE '%%Abreast%%')", (number,))
                        acknowledged.write(f"{number}\n")
                        time.sleep(0.02)
            except psycopg2.Error:
                time.sleep(0.2)


for client in range(2):
    threading.Thread(target=write, args=(sys.argv[1], Path(sys.argv[2]), client)).start()
