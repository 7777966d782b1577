from orthoray.api.erased_model import as_text


def test_a_path_with_a_space_is_a_file_and_other_words_are_text(tmp_path):
    path = tmp_path / "my text.txt"
    path.write_text("Cats sleep.\nDogs bark.\n")
    expected = [("Cats", "sleep", "."), ("Dogs", "bark", ".")]
    for given in (str(path), path.read_text()):
        assert [sentence.forms for sentence in as_text(given)] == expected
    assert len(as_text("Cats sleep.\n" * 1000)) == 1000  # It is too long for a file's name.
