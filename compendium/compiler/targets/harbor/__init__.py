"""Harbor task directories. Each runs alone on stock Harbor, with any stock agent and no install of Compendium."""
