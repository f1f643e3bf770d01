"""The report: one HTML file, whose charts Plotly draws in the browser."""
