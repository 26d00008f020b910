"""The explorer: views that compute, a page that draws, and two ways to deliver it."""
