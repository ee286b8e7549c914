from env_bridge.malmo.xml_tree import parse_xml


def test_an_encoding_declaration_applies_to_bytes_only():
    xml = '<?xml version="1.0" encoding="windows-1252"?><a>é€</a>'
    assert parse_xml(xml).text == parse_xml(xml.encode("cp1252")).text == "é€"
