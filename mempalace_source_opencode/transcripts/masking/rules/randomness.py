"""Tells generated text from names, by which of the two would spell a value in fewer bits."""

import re
from itertools import pairwise, product
from math import log2

LETTERS = " abcdefghijklmnopqrstuvwxyz"
# The bits that a letter (column) takes after another (row) in the words of source code, with a space for a
# word's edge. benchmarks/letter_pairs.py prints it.
_TABLE = """
c45344455477545547434565898
59444975a5b7353c5a343667769
33656377846a27747944649aa59
4386738935b4489279563599a7c
14776277a39b67758965758997c
3574366697aa55385733486758a
34867348a2b947738a4554b9a6b
1597937654bb56557a457599c89
3399728a93c966738b5645a9969
65645555b9a844236a54395b7c5
347772aaa486876367838386a7a
2578627683c8586668736685a7a
33875289a3b938837c955579a4b
4358729993c865843a85759ca7b
34844453849778657a84366997b
56654866968644254b355455899
4397738864c839934935459995b
3689687a88a74767675571879aa
33865276a3c665647b544678b6c
15a5837954c7678557843497a6b
3496828943cc67847c445598959
65456465a5b934364c33399c8b9
429781b8b3cc8785ac97789899c
3387638743c869439c4478a88ca
2574636b63bb66863b76388a669
16767677b5aa65563b745a77a97
338a817a83aa77857a767788a66
"""
_PAIR_BITS = dict(zip(product(LETTERS, LETTERS), (int(c, 16) for c in "".join(_TABLE.split())), strict=True))
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_ALPHABETS = ((re.compile("[a-z]"), 26), (re.compile("[A-Z]"), 26), (re.compile("[0-9]"), 10))


def words_of(name: str) -> list[str]:
    """`dbAPIKey2` is db, api, key, 2."""
    return [word.lower() for word in _WORD.findall(name)]


def randomness(value: str) -> float:
    """In bits: above zero for most generated text, and the further from zero the surer."""
    words = words_of(value := value[:200])
    size = sum(size for alphabet, size in _ALPHABETS if alphabet.search(value))
    return sum(map(_bits, words)) - sum(map(len, words)) * log2(size or 1)


def _bits(word: str) -> float:
    if word.isdigit():
        return 4 + len(word) * log2(10)
    return 1 + sum(map(_PAIR_BITS.__getitem__, pairwise(f" {word} ")))
