"""DistributionNet (Yu, Li, Yang, Hospedales and Xiang, ICCV 2019) and its two baselines."""
