"""The routes that show the database and retrieval. The features are imported late, since few requests need them."""

from pydantic import Field

from stretto.base import jsontext
from stretto.features.data.browsing import page
from stretto.http import responses
from stretto.http.inputs import Paged, Query
from stretto.http.routes.run_objects import Links
from stretto.http.routing import Json, Request, Routes, Shape

routes = Routes()


class DataQuery(Paged):
    # DynamoDB compares keys of up to 1,024 bytes.
    page: str | None = Field(None, max_length=250, description="the next_page of an earlier answer")


class DocumentQuery(DataQuery):
    filter: str = Field("{}", max_length=4000, description="a filter as JSON, of up to 4,000 characters")


class NamespaceQuery(DataQuery):
    prefix: str = Field("", max_length=200, description="the start of a namespace's name")


class RetrievalEntriesQuery(DataQuery):
    namespace: str | None = None
    prefix: str = Field("", max_length=250, description="the start of an entry's id")


class RetrievalEntryQuery(Query):
    namespace: str | None = None
    entry_id: str = Field(description="the id of an entry")


class _Page(Shape):
    next_page: str | None
    # How many were read, also those that are not in `data`.
    searched: int


class Collection(Shape):
    name: str
    document_count: int
    size_bytes: int


class CollectionPage(_Page):
    data: list[Collection]


class DocumentPage(_Page):
    data: list[Json]


class Namespace(Shape):
    # Empty for the root.
    name: str
    entry_count: int


class NamespacePage(_Page):
    data: list[Namespace]


class RetrievalEntry(Shape):
    namespace: str
    entry_id: str
    chunk_count: int
    metadata: Json
    # Lists leave out the rest.
    content: str | None = None
    links: Links = {}


class RetrievalEntryPage(_Page):
    data: list[RetrievalEntry]


@routes.add("GET /v1/database/collections", "data:read", CollectionPage, query=DataQuery)
def list_collections(request: Request) -> Json:
    from stretto.features.database import browsing

    return page(browsing.collections(request.query.page), request.query.limit)


@routes.add("GET /v1/database/collections/{collection}/documents", "data:read", DocumentPage, query=DocumentQuery)
def list_documents(request: Request, collection: str) -> Json:
    from stretto.features.database import browsing

    spec = jsontext.parse(request.query.filter, "The filter")
    return page(browsing.documents(collection, spec, request.query.page), request.query.limit)


@routes.add("GET /v1/retrieval/namespaces", "data:read", NamespacePage, query=NamespaceQuery)
def list_namespaces(request: Request) -> Json:
    from stretto.features.retrieval import browsing

    return page(browsing.list_namespaces(request.query.prefix, request.query.page), request.query.limit)


@routes.add("GET /v1/retrieval/entries", "data:read", RetrievalEntryPage, query=RetrievalEntriesQuery)
def list_retrieval_entries(request: Request) -> Json:
    from stretto.features.retrieval import browsing

    query = request.query
    return page(browsing.list_entries(query.namespace, query.prefix, query.page), query.limit)


# An id may hold slashes, so it is not in the path.
@routes.add("GET /v1/retrieval/entry", "data:read", RetrievalEntry, query=RetrievalEntryQuery)
def get_retrieval_entry(request: Request) -> Json:
    from stretto.features.retrieval import browsing

    return responses.fit(browsing.read_entry(request.query.namespace, request.query.entry_id), ["content", "metadata"])
