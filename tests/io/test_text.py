from pathlib import Path

import pytest

from toolgauge.io.text import read_text

WESTERN = [
    "Größe ändern",
    "¿Dónde está mi agenda de mañana?",
    "Don\u2019t delete",
    "São João",
    "email Åsa på fredag",
    "à bientôt, crème brûlée",
    "Pay £5",
]
EASTERN = {
    "cp1251": ["Покажи мои заметки", "Открой календарь на завтра, пожалуйста"],
    "cp1250": ["Pokaż moją skrzynkę, proszę", "Wyślij wiadomość do Łodzi"],
}
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def read(content):
    Path("file").write_bytes(content)
    return read_text(Path("file"))


@pytest.mark.parametrize("rows_before", [1, 20_000])
@pytest.mark.parametrize("sentence", WESTERN)
def test_windows_1252_is_read_rightly_from_one_sentence(sentence, rows_before):
    text = "prompt,family\n" + "List my files,shell_files\n" * rows_before + f"{sentence},notes\n"
    assert read(text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", EASTERN)
def test_another_code_page_is_read_rightly_and_named(capsys, encoding):
    text = "prompt,family\n" + "".join(f"{sentence},notes\n" for sentence in EASTERN[encoding])
    assert read(text.encode(encoding)) == text
    assert f"was read as {encoding}" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("sentence", ["Plain", "é", "Покажи", "日本語のメモ"])
def test_unicode_is_read_without_a_word(capsys, encoding, sentence):
    text = f"prompt,family\n{sentence},notes\nList my files,shell_files\n"
    assert read(text.encode(encoding)) == text
    assert capsys.readouterr().err == ""


def test_a_file_of_two_encodings_is_never_garbled_in_silence(capsys):
    read("The café,notes\n".encode() + b"caf\xe9,none\n")
    assert '"The cafÃ©,notes". If that is wrong, save it as UTF-8' in capsys.readouterr().err
