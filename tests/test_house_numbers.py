"""A JVM service must put a message in the same house as we do."""

import random
import subprocess
from pathlib import Path

import pytest

from outbox import house_number
from tests.servers import Unavailable
from tests.servers.supply import program

ALPHABETS = [range(0x20, 0x7F), range(0xA0, 0x250), range(0x4E00, 0xA000), range(0x1F300, 0x1F650)]
# The last one's hash is Integer.MIN_VALUE, whose absolute value no int can hold.
KNOWN = {"TASK_013": 8, "TASK_038": 5, "TASK_NEW_01": 2, "polygenelubricants": 8}


def random_texts(count):
    chance = random.Random(0)
    for _ in range(count):
        alphabets = chance.sample(ALPHABETS, chance.randint(1, len(ALPHABETS)))
        yield "".join(chr(chance.choice(chance.choice(alphabets))) for _ in range(chance.randint(1, 255)))


def test_known_ids_keep_their_houses():
    assert {text: house_number(text) for text in KNOWN} == KNOWN


def test_house_numbers_agree_with_java():
    try:
        java = program("java", "default-jdk-headless")
    except Unavailable as reason:
        pytest.skip(str(reason))
    texts, counts = [*KNOWN, *random_texts(2000)], [1, 7, 10, 256]
    command = [java, Path(__file__).with_name("HouseNumbers.java"), *map(str, counts)]
    theirs = subprocess.check_output(command, input="\n".join(texts), encoding="utf-8").split()
    assert [house_number(text, count) for text in texts for count in counts] == list(map(int, theirs))
