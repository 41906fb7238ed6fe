"""The HTTP service: routes, access control, the report and the web pages."""
