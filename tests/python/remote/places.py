"""One test's part of a server. URLs lead through the proxy, and these methods go around it."""

import os
from pathlib import Path

from remote.servers import ACCESS_KEY, HOST, PASSWORD, SECRET_KEY, SIGNATURE, USER


class Place:
    def upload(self, path, key=None):
        """Copies a file or a directory there, with the manifest last, and returns its URL."""
        path = Path(path)
        key = key or path.name
        if path.is_dir():
            for each in sorted(path.iterdir(), key=lambda each: each.name == "MANIFEST"):
                self.upload(each, f"{key}/{each.name}")
        else:
            self.write(key, path.read_bytes())
        return self.url(key)

    def download(self, key, path):
        """Copies an object, or those under `key`, to `path`, and returns that."""
        for each in self.keys():
            if each == key or each.startswith(f"{key}/"):
                target = Path(path, os.path.relpath(each, key))
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(self.read(each))
        return path


class Bucket(Place):
    def __init__(self, client, name, proxy):
        self.client, self.name, self.proxy = client, name, proxy
        # The environment says the same, so a test need not pass these.
        self.storage_options = {"key": ACCESS_KEY, "secret": SECRET_KEY, "endpoint_url": proxy.url}
        client.create_bucket(Bucket=name)

    def url(self, key):
        return f"s3://{self.name}/{key}"

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return sorted(each["Key"] for page in pages for each in page.get("Contents", ()))

    def read(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def write(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def remove(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)


class Site(Place):
    def __init__(self, files, name, proxy):
        self.folder, self.name, self.proxy = files / name, name, proxy
        self.storage_options = {}
        self.folder.mkdir()

    def url(self, key):
        return f"{self.proxy.url}/{self.name}/{key}"

    def signed_url(self, key):
        return f"{self.proxy.url}/signed/{self.name}/{key}?signature={SIGNATURE}"

    def private_url(self, key):
        return f"http://{USER}:{PASSWORD}@{HOST}:{self.proxy.port}/private/{self.name}/{key}"

    def listed_url(self, key):
        """Here directories have index pages, which a glob needs."""
        return f"{self.proxy.url}/listed/{self.name}/{key}"

    def keys(self):
        files = (each for each in self.folder.rglob("*") if each.is_file())
        return sorted(str(each.relative_to(self.folder)) for each in files)

    def read(self, key):
        return (self.folder / key).read_bytes()

    def write(self, key, content):
        """Replaces the file in one step, as a store does."""
        path, staged = self.folder / key, self.folder.with_suffix(".staged")
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(content)
        staged.replace(path)

    def remove(self, key):
        (self.folder / key).unlink()
