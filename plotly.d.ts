declare module "plotly";
