"""Tells English from other languages, and knows the small words of some of those."""

import re

# Frequent in the larger languages that are written in Latin letters, and no words in English or in code.
_OTHER_LANGUAGE = re.compile(
    r"(?<!\S)(?:que|qual|como|para|por|uma|una|nao|foi|dos|das|los|las|les|une|pour|dans|avec|pourquoi"
    r"|und|der|nicht|ist|wie|warum|wir|ich|che|della|perche|het|een|waarom|yang|untuk|jak|nie|och)(?!\S)"
)
_OTHER_LETTER = re.compile(r"[^\W\d_a-zA-Z]")

# Among a few conversations in such a language they are as rare as any subject.
_WORDS = """
а бы был была были было в вот вы где да дай делать для до если есть же за зачем и из или к как какая какие какой
когда кто ли мне мной мог мой моя можно мы на надо нам нас наш не нет но нужно о об он она они от по почему
правильно при с сделать так такое там то ты у чем что чтобы это этот я
ao aos as com como da das de do dos e é em entre era esse esta este eu fazer foi isso mais me meu minha na não nas
no nos nós o onde os ou para por porque posso quais qual quando que quem são se sem um uma
al cómo con cuál del dónde el en es está la las lo los mi puedo qué un una y
à au avec ce comment dans des du est et il je le les mon nous pas pour pourquoi quel quelle qui sur une
auf dem den der die ein eine für ich im ist kann mit nicht und von warum was welche wie wir zu
"""
_UNSPACED = """
为什么 怎么样 是不是 怎么办 什么 怎么 怎样 如何 我们 应该 可以 一个 一下 这个 那个 哪个 哪些
请问 帮我 给我 的 了 吗 呢 是 我
ください でしょうか ですか ますか どのように どうすれば どうして なぜ 教えて について です ます して した いい
の は を に が で と
"""
_STOP_WORD = re.compile(
    rf"(?<![\w./-])(?:{'|'.join(_WORDS.split())})(?![\w/-]|\.\w)|{'|'.join(_UNSPACED.split())}", re.I
)


def is_english(text: str) -> bool:
    """Or code. A name with an accent, or a quoted word, does not make a passage foreign."""
    foreign = len(_OTHER_LETTER.findall(text)) + 2 * len(_OTHER_LANGUAGE.findall(text))
    return foreign <= len(text) // 100


def without_other_stop_words(text: str) -> str:
    return text if is_english(text) else _STOP_WORD.sub(" ", text)
