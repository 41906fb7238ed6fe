"""Enough of a browser, without JavaScript, to use the pages of the in-process app."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from fastapi.testclient import TestClient

from rowleak.schemas.keys import Scope
from rowleak.store import artifacts, keys

VOID = {"meta", "link", "input", "img", "br"}


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, {name: value or "" for name, value in attrs})
        if tag in VOID:
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag, f"</{tag}> closes another element"

    def handle_data(self, data):
        self.tree.data(data)


def text_of(element):
    return " ".join(" ".join(element.itertext()).split())


class Page:
    def __init__(self, client, response):
        assert response.headers["content-type"].startswith("text/html"), response.text
        parser = _Parser()
        parser.feed(response.text)
        self.client, self.response, self.root = client, response, parser.tree.close()
        self.status, self.path = response.status_code, response.url.path
        self.text = text_of(self.root)

    def links(self):
        return {text_of(link): link.get("href") for link in self.root.iter("a")}

    def follow(self, text):
        return Page(self.client, self.client.get(self.links()[text]))

    def controls(self):
        return {text_of(each) for tag in ("a", "button") for each in self.root.iter(tag)}

    def problem(self):
        return text_of(self.root.find(".//*[@id='problem']"))

    def main_buttons(self):
        return [
            text_of(each)
            for each in self.root.iter()
            if "primary" in each.get("class", "").split() and "danger" not in each.get("class")
        ]

    def marked(self):
        """The fields that are marked as at fault."""
        return [
            each.get("id") or text_of(each[0]).removesuffix(" optional")
            for each in self.root.findall(".//*[@aria-invalid]")
        ]

    def rows(self):
        return [text_of(row) for row in self.root.findall(".//tbody/tr")]

    def form(self, button):
        for form in self.root.iter("form"):
            for each in form.iter("button"):
                if text_of(each) == button:
                    return form, each
        raise AssertionError(f"There is no button {button!r} in: {self.text}")

    def values(self, button):
        """What pressing this button would send, as lists by name."""
        form, pressed = self.form(button)
        values = {}
        for control in form.iter():
            value = control.get("value", "")
            if control.tag == "select":
                options = list(control.iter("option"))
                value = next((o for o in options if "selected" in o.attrib), options[0]).get(
                    "value"
                )
            elif control.tag == "textarea":
                value = control.text or ""
            elif (
                control.get("type") in ("checkbox", "radio", "file")
                and "checked" not in control.attrib
            ):
                continue
            if control.get("name") and (control.tag != "button" or control is pressed):
                sent = value.replace("\n", "\r\n")
                values.setdefault(control.get("name"), []).append(sent)
        return values

    def press(self, button, files=None, **typed):
        form, _ = self.form(button)
        offered = {control.get("name") for control in form.iter()}
        assert offered >= {*typed, *(files or ())}
        values = self.values(button) | typed
        target = form.get("action") or self.response.url
        if form.get("method") == "get":
            return Page(self.client, self.client.get(target, params=values))
        headers = {"Referer": str(self.response.url)}
        return Page(
            self.client, self.client.post(target, data=values, files=files, headers=headers)
        )


class Browser(TestClient):
    def open(self, path, **query):
        return Page(self, self.get(path, params=query or None))

    def sign_in(self, key):
        self.token = self.open("/sign-in").press("Sign in", key=key).values("Sign out")["token"][0]
        return self


def new_key(backend, scopes=Scope):
    with backend.database.write() as session:
        return keys.create(session, name="test", scopes=set(scopes))


def list_columns(backend, dataset_id, **columns):
    """Do a worker's part."""
    with backend.database.write() as session:
        artifacts.get(session, "dataset", dataset_id).columns = columns
